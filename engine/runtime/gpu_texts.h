// Takes a job's text to the GPU. A binding knows only how many strings there are, so their bytes
// get memory of their own, job by job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/runtime/backend.h"

namespace fenc {

struct Job;

// In that memory there is first a TextTensor for each of binding.gpu_texts, and then what they
// point to, unless that is on the GPU already.
class GpuTexts {
 public:
  static absl::StatusOr<GpuTexts> Of(const Job& job, Backend& cpu);

  int64_t bytes() const { return bytes_; }

  // Steps that meet a bad offset report it to `status`.
  void Send(Stream& gpu, std::byte* memory, StepStatus* status) const;

 private:
  struct Part {
    TextTensor tensor;  // With the host's addresses, unless it is on the GPU already.
    int64_t count = 0;
    bool is_there = false;
    HostBuffer packed;  // Its offsets and bytes, if it came as pointers.
  };

  static absl::StatusOr<Part> PartFor(const Job& job, size_t number);

  std::vector<Part> parts_;
  int64_t bytes_ = 0;
};

// Fetches one string back, for an error message. `tensor` is a TextTensor on the GPU.
absl::StatusOr<std::string> FetchText(Backend& gpu, const void* tensor, int64_t position);

}  // namespace fenc
