// What look_up.cc does, with the table in GPU memory.

#include <array>
#include <cstdint>
#include <iostream>
#include <memory>
#include <stdexcept>

#include "kernels/cuda/kernels.h"
#include "kernels/table/index.h"

namespace {

void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

std::shared_ptr<void> Upload(const void* data, size_t bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes));
  std::shared_ptr<void> owner(memory, cudaFree);
  Check(cudaMemcpy(memory, data, bytes, cudaMemcpyHostToDevice));
  return owner;
}

fenc::cuda::Queue OpenQueue() {
  cudaDeviceProp gpu{};
  Check(cudaGetDeviceProperties(&gpu, 0));
  const fenc::cuda::Chip chip{gpu.multiProcessorCount, gpu.maxThreadsPerMultiProcessor,
                              static_cast<int>(gpu.sharedMemPerBlockOptin), gpu.l2CacheSize};
  Check(fenc::cuda::PrepareLookup(chip));
  return {.chip = chip};
}

}  // namespace

int main() {
  const fenc::cuda::Queue queue = OpenQueue();

  const std::array<int64_t, 3> keys = {1001, 42, 7};
  const std::array<int64_t, 3> values = {0, 1, 2};
  const fenc::Table table =
      fenc::BuildTable({.keys = keys.data(), .values = values.data(), .size = keys.size()}).value();
  const fenc::Index index = fenc::BuildIndex(table, fenc::IndexKind::kSorted).value();
  const auto entries = Upload(index.entries.data(), index.entries.size());
  const auto metadata = Upload(index.metadata.data(), index.metadata.size());
  fenc::TableView view = index.view;
  view.entries = entries.get();
  view.metadata = metadata.get();

  const std::array<int64_t, 4> queries = {7, 42, 5, 1001};
  std::array<int64_t, 4> results{};
  fenc::StepStatus status;
  const auto input = Upload(queries.data(), sizeof(queries));
  const auto output = Upload(results.data(), sizeof(results));
  const auto report = Upload(&status, sizeof(status));
  fenc::cuda::Launch(fenc::LookupStep{.count = queries.size(), .default_value = -1},
                     {.inputs = std::array<const void*, 1>{input.get()},
                      .outputs = std::array<void*, 1>{output.get()},
                      .tables = {&view, 1},
                      .table_statuses = static_cast<fenc::StepStatus*>(report.get())},
                     queue);
  Check(cudaGetLastError());
  Check(cudaMemcpy(results.data(), output.get(), sizeof(results), cudaMemcpyDeviceToHost));
  Check(cudaMemcpy(&status, report.get(), sizeof(status), cudaMemcpyDeviceToHost));

  for (const int64_t result : results) std::cout << result << ' ';
  std::cout << "with " << status.unknown_keys << " unknown\n";
}
