// JPEG decoding by nvJPEG, which is loaded when a model first needs it.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "engine/runtime/backend.h"
#include "engine/runtime/busy_clock.h"

namespace fenc {

// It uses the GPU's hardware decoders if it has any and they are wanted, and else the CUDA decoder.
absl::StatusOr<std::unique_ptr<JpegDecoder>> MakeCudaJpegDecoder(int device, bool use_hardware,
                                                                 BusyClock& busy);

}  // namespace fenc
