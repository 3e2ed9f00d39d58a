// How a GPU runs a large FilterStep of UINT8 images: in tiles that pass through shared memory. One
// byte is too small a load to keep a GPU's memory busy, and these kernels load sixteen.
//
// A band is the output elements that share a coordinate on the row axis's largest sub-axis, such as
// one row of a pool's output. A tile is up to 1,024 lanes of a band whose inputs lie close
// together, and a block of threads makes one tile of several bands, in two phases:
//
//   1. It joins the row taps of the tile's columns, sixteen columns at a time. Each position on the
//      row axis gives a line in shared memory.
//   2. Each thread joins the column taps of four neighbouring lanes, and writes them as one.
//
// In a 2x2 pool of an RGB image, a line is the larger bytes of two input rows. The first thread
// makes lanes 0 to 3 from places {0, 1, 2, 6} and {3, 4, 5, 9} of that line.
#pragma once

#include <cstdint>

#include "base/host_device.h"

namespace fenc {

struct alignas(8) TileThread {
  static constexpr int32_t kIdle = -1;

  int32_t first_lane = kIdle;
  int32_t first_column = 0;  // Of the thread's tile, as an input offset.
};

struct FilterTiles {
  static constexpr int kChunk = 16;  // The columns of one load.
  static constexpr int kLanes = 4;   // Of one thread.
  static constexpr int kMaxTaps = 3;
  static constexpr int kMaxThreads = 256;
  static constexpr int kMaxBandBytes = 8 << 10;  // Of shared memory, for one tile of one band.

  // A thread's words in the coefficients: its TileThread, and then a uint16 for each lane in each
  // of the rest. A tap's word has its places in the band's lines.
  static constexpr int kThreadField = 0;
  static constexpr int kChannelsField = 1;
  static constexpr int kFirstTapField = 2;

  FENC_HOST_DEVICE int32_t WordOf(int field, int32_t tile, int32_t thread) const {
    return table + (field * count + tile) * threads + thread;
  }

  int32_t count = 0;  // In a band. With none, the step is not tiled.
  int32_t threads = 0;
  int32_t table = 0;
  int32_t columns = 0;  // Of a line; a multiple of kChunk.
  int32_t lines = 0;    // Of a band.
  // Counted through all the bands, line i is position first_position + i * position_step.
  int32_t first_position = 0;
  int32_t position_step = 0;
  int32_t image_stride = 0;  // In the input, between the images that repeat the bands.
  float divisor = 1;         // Of a mean.
};

}  // namespace fenc
