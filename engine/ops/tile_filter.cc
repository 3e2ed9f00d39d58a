#include "engine/ops/tile_filter.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "base/checked.h"

namespace fenc {
namespace {

constexpr int kChunk = FilterTiles::kChunk;
constexpr int kLanes = FilterTiles::kLanes;
constexpr int kWarpThreads = 32;
constexpr int kWarpLanes = kWarpThreads * kLanes;

// The table has words for each lane of a band. These keep the time to make it small beside the
// step's own, and leave out bands that would fill too little of a block.
constexpr int64_t kMinElements = 1 << 20;
constexpr int64_t kMinBands = 256;
constexpr int64_t kMinBandLanes = 256;
// A step that skips most of what a tile would stage is better off reading single bytes.
constexpr int kMaxStagedPerLane = 4;

bool SuitsTiles(const FilterStep& step) {
  const bool is_unweighted = step.reducer == Reducer::kCopy || step.reducer == Reducer::kMax ||
                             step.reducer == Reducer::kMean;
  const int taps = step.rows().taps;
  if (!step.tuned || step.input_type != DataType::kUint8 || !is_unweighted || !step.all_inside ||
      step.before.size > 0 || step.after.channels > UINT16_MAX || step.rows().end_sub_axis == 0 ||
      taps != step.columns().taps || taps > FilterTiles::kMaxTaps ||
      (taps == 1) != (step.reducer == Reducer::kCopy))
    return false;
  const int64_t lanes = step.sub_axes[0].stride.value();
  return step.elements >= std::max(kMinElements, kMinBands * lanes) && lanes >= kMinBandLanes &&
         lanes % kLanes == 0;
}

// The input offset from one image to the next, if the images differ in nothing else.
std::optional<int32_t> ImageStride(const FilterStep& step) {
  const SubAxis& band = step.sub_axes[0];
  const int64_t image_elements = int64_t{band.size.value()} * band.stride.value();
  std::optional<int64_t> stride;
  for (int i = 0; i < step.axis_count; ++i) {
    const FilterAxis& axis = step.axes[i];
    for (int k = axis.first_sub_axis; k < axis.end_sub_axis; ++k) {
      const SubAxis& sub_axis = step.sub_axes[k];
      const int64_t images = sub_axis.stride.value() / image_elements;
      if (images == 0) continue;
      const int64_t offset = int64_t{sub_axis.step} * axis.stride;
      if (!stride) stride = offset / images;
      if (i == 0 || i == step.channel_axis || axis.table != FilterAxis::kNoTable ||
          offset != *stride * images)
        return std::nullopt;
    }
  }
  return static_cast<int32_t>(stride.value_or(0));
}

struct Lane {
  int32_t position;  // On the row axis, in the first band.
  int32_t channel;
  std::array<int32_t, FilterTiles::kMaxTaps> columns;
};

// The lanes of one warp, which writes whole cache lines unless its inputs would lie far apart.
struct Run {
  int32_t first_lane;
  int32_t end_lane = 0;
  int32_t first_column = INT32_MAX;
  int32_t last_column = INT32_MIN;
};

class Tiler {
 public:
  Tiler(const FilterStep& step, std::vector<Word>& coefficients)
      : step_(step),
        band_(step.sub_axes[0]),
        taps_(step.rows().taps),
        coefficients_(coefficients) {}

  FilterTiles Tile() {
    const std::optional<int32_t> image_stride = ImageStride(step_);
    if (!image_stride || *image_stride % kChunk != 0) return {};
    tiles_.image_stride = *image_stride;
    if (!ListLanes() || !ChooseLines() || !ChooseTiles()) return {};
    tiles_.table = static_cast<int32_t>(coefficients_.size());
    coefficients_.resize(tiles_.WordOf(FilterTiles::kFirstTapField + taps_, 0, 0));
    for (int32_t tile = 0; tile < tiles_.count; ++tile) WriteTile(tile);
    return tiles_;
  }

 private:
  // From one output row of a DepthToSpace to the next, the input starts again.
  bool StartsRun(int32_t lane, int64_t column) const {
    constexpr int kFarBack = kMaxStagedPerLane * kWarpLanes;
    return lane % kWarpLanes == 0 ||
           (lane % kLanes == 0 && column + kFarBack < runs_.back().first_column);
  }

  // These three return false if the step does not suit tiles after all.

  bool ListLanes() {
    const void* table = coefficients_.data();
    for (int32_t element = 0; element < band_.stride.value(); ++element) {
      const FilterLane place = step_.LaneOf(table, element);
      Lane& lane = lanes_.emplace_back(step_.PositionOf(step_.rows(), element), place.channel);
      const int32_t column = place.offset + step_.columns().TapAt(table, place.column, 0).offset;
      if (StartsRun(element, column)) runs_.push_back({element});
      runs_.back().end_lane = element + 1;
      for (int i = 0; i < taps_; ++i) {
        const Tap tap = step_.columns().TapAt(table, place.column, i);
        if (element == 0) tiles_.divisor = tap.weight;
        if (step_.reducer == Reducer::kMean && tap.weight != tiles_.divisor) return false;
        lane.columns[i] = place.offset + tap.offset;
        runs_.back().first_column = std::min(runs_.back().first_column, lane.columns[i]);
        runs_.back().last_column = std::max(runs_.back().last_column, lane.columns[i]);
      }
    }
    return true;
  }

  bool ChooseLines() {
    const auto [first, last] = std::ranges::minmax(lanes_, {}, &Lane::position);
    tiles_.lines = last.position - first.position + 1;
    if (tiles_.lines > 1 && tiles_.lines != band_.step) return false;
    tiles_.first_position = first.position;
    tiles_.position_step = tiles_.lines > 1 ? 1 : band_.step;
    const float share = step_.rows().TapAt(coefficients_.data(), first.position, 0).weight;
    tiles_.divisor *= share;
    for (int32_t line = 0; line < band_.size.value() * tiles_.lines; ++line) {
      const int32_t position = first.position + line * tiles_.position_step;
      for (int i = 0; i < taps_; ++i) {
        const Tap tap = step_.rows().TapAt(coefficients_.data(), position, i);
        if (tap.offset % kChunk != 0) return false;
        if (step_.reducer == Reducer::kMean && tap.weight != share) return false;
      }
    }
    return true;
  }

  // DepthToSpace writes one input row to several output rows. Sorting brings their lanes together.
  bool ChooseTiles() {
    std::ranges::stable_sort(runs_, {}, &Run::first_column);
    const int64_t runs = std::ssize(runs_);
    tiles_.count = static_cast<int32_t>(CeilDiv(runs * kWarpThreads, FilterTiles::kMaxThreads));
    tiles_.threads = static_cast<int32_t>(CeilDiv(runs, tiles_.count)) * kWarpThreads;
    int64_t columns = 0;
    for (int32_t tile = 0; tile < tiles_.count; ++tile)
      columns = std::max(columns, EndColumn(RunsOf(tile)) - FirstColumn(RunsOf(tile)));
    const int64_t staged = columns * tiles_.lines;
    tiles_.columns = static_cast<int32_t>(columns);
    const int64_t lanes = std::ssize(lanes_);
    const bool fills_warps = runs * kWarpLanes <= 2 * lanes;
    return fills_warps && staged * tiles_.count <= kMaxStagedPerLane * lanes &&
           staged * (step_.reducer == Reducer::kMean ? 2 : 1) <= FilterTiles::kMaxBandBytes;
  }

  std::span<const Run> RunsOf(int32_t tile) const {
    const size_t most = tiles_.threads / kWarpThreads;
    const std::span rest = std::span(runs_).subspan(tile * most);
    return rest.first(std::min(most, rest.size()));
  }

  // Both are at the edges of chunks.
  static int64_t FirstColumn(std::span<const Run> runs) { return runs[0].first_column & -kChunk; }
  static int64_t EndColumn(std::span<const Run> runs) {
    return int64_t{std::ranges::max(runs, {}, &Run::last_column).last_column & -kChunk} + kChunk;
  }

  void WriteTile(int32_t tile) {
    const std::span<const Run> runs = RunsOf(tile);
    // All tiles are equally wide, so a narrow one at the end starts early, to stay in the input.
    const auto first_column =
        static_cast<int32_t>(std::min(FirstColumn(runs), EndColumn(runs_) - tiles_.columns));
    for (int32_t thread = 0; thread < tiles_.threads; ++thread) {
      const int32_t run = thread / kWarpThreads;
      const Run own = run < std::ssize(runs) ? runs[run] : Run{0};
      const int32_t lane = own.first_lane + thread % kWarpThreads * kLanes;
      const bool is_idle = lane >= own.end_lane;
      coefficients_[tiles_.WordOf(FilterTiles::kThreadField, tile, thread)] =
          BitCast<Word>(TileThread{is_idle ? TileThread::kIdle : lane, first_column});
      if (is_idle) continue;
      const auto write = [&](int field, auto of_lane) {
        std::array<uint16_t, kLanes> numbers{};
        for (int i = 0; i < kLanes; ++i) numbers[i] = of_lane(lanes_[lane + i]);
        coefficients_[tiles_.WordOf(field, tile, thread)] = BitCast<Word>(numbers);
      };
      write(FilterTiles::kChannelsField, [](const Lane& each) { return each.channel; });
      for (int i = 0; i < taps_; ++i) {
        write(FilterTiles::kFirstTapField + i, [&](const Lane& each) {
          const int32_t line = each.position - tiles_.first_position;
          return line * tiles_.columns + each.columns[i] - first_column;
        });
      }
    }
  }

  const FilterStep& step_;
  const SubAxis band_;
  const int taps_;
  std::vector<Word>& coefficients_;
  std::vector<Lane> lanes_;
  std::vector<Run> runs_;
  FilterTiles tiles_;
};

}  // namespace

FilterTiles TileFilter(const FilterStep& step, std::vector<Word>& coefficients) {
  return SuitsTiles(step) ? Tiler(step, coefficients).Tile() : FilterTiles{};
}

}  // namespace fenc
