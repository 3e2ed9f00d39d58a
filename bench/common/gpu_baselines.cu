#include <stdexcept>

#include "base/checked.h"
#include "bench/common/gpu_baselines.h"
#include "kernels/core/half.h"

namespace fenc::bench {
namespace {

constexpr int kThreads = 256;

struct PlainSearch {
  template <typename Key>
  __device__ static int64_t Find(const BaselineJob& job, Key query) {
    const auto* keys = static_cast<const Key*>(job.sorted_keys);
    for (int64_t first = 0, last = job.keys - 1; first <= last;) {
      const int64_t middle = first + (last - first) / 2;
      const Key key = keys[middle];
      if (key == query) return job.values[middle];
      key < query ? first = middle + 1 : last = middle - 1;
    }
    return -1;
  }
};

struct TightSearch {
  template <typename Key>
  __device__ static int64_t Find(const BaselineJob& job, Key query) {
    const auto* keys = static_cast<const Key*>(job.sorted_keys);
    uint32_t begin = 0;
    for (auto end = static_cast<uint32_t>(job.keys); begin < end;) {
      const uint32_t middle = (begin + end) / 2;
      keys[middle] < query ? begin = middle + 1 : end = middle;
    }
    return begin < job.keys && keys[begin] == query ? job.values[begin] : -1;
  }
};

struct RandomRead {
  template <typename Key>
  __device__ static int64_t Find(const BaselineJob& job, Key query) {
    uint64_t bits = BitCast<std::conditional_t<sizeof(Key) == 8, uint64_t, uint32_t>>(query);
    bits *= 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    const uint32_t place = __umulhi(bits >> 32, static_cast<uint32_t>(job.keys));
    const longlong2 pair = static_cast<const longlong2*>(job.floor_array)[place];
    return pair.x ^ pair.y;
  }
};

template <typename Method, typename Key>
__global__ void ForEachQuery(BaselineJob job) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < job.count) job.results[i] = Method::Find(job, static_cast<const Key*>(job.queries)[i]);
}

template <typename Method>
void Launch(const BaselineJob& job) {
  auto* kernel = job.key_type == DataType::kInt64 ? ForEachQuery<Method, int64_t>
                                                  : ForEachQuery<Method, float>;
  kernel<<<CeilDiv(job.count, kThreads), kThreads, 0, static_cast<cudaStream_t>(job.stream)>>>(job);
}

void Must(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

void LaunchPlainSearch(const BaselineJob& job) { Launch<PlainSearch>(job); }
void LaunchTightSearch(const BaselineJob& job) { Launch<TightSearch>(job); }
void LaunchRandomRead(const BaselineJob& job) { Launch<RandomRead>(job); }

double SecondsOnGpu(void* stream, const std::function<void()>& enqueue) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  Must(cudaEventCreate(&start));
  Must(cudaEventCreate(&stop));
  Must(cudaEventRecord(start, static_cast<cudaStream_t>(stream)));
  enqueue();
  Must(cudaGetLastError());
  Must(cudaEventRecord(stop, static_cast<cudaStream_t>(stream)));
  Must(cudaEventSynchronize(stop));
  float milliseconds = 0;
  Must(cudaEventElapsedTime(&milliseconds, start, stop));
  Must(cudaEventDestroy(start));
  Must(cudaEventDestroy(stop));
  return milliseconds / 1e3;
}

}  // namespace fenc::bench
