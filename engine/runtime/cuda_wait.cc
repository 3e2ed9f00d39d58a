#include "engine/runtime/cuda_wait.h"

#include <chrono>

namespace fenc {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kLongestPoll(50);

template <typename Handle>
cudaError_t PollThenWait(Handle handle, cudaError_t (*query)(Handle), cudaError_t (*wait)(Handle)) {
  for (const auto end = Clock::now() + kLongestPoll; Clock::now() < end;) {
    if (const cudaError_t state = query(handle); state != cudaErrorNotReady) return state;
  }
  return wait(handle);
}

}  // namespace

cudaError_t WaitForStream(cudaStream_t stream) {
  return PollThenWait(stream, cudaStreamQuery, cudaStreamSynchronize);
}

cudaError_t WaitForEvent(cudaEvent_t event) {
  return PollThenWait(event, cudaEventQuery, cudaEventSynchronize);
}

}  // namespace fenc
