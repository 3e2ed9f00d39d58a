#include "server/models/warm_up.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace fenc {
namespace {

constexpr int64_t kMostBytes = 16 << 20;
constexpr Cost kMostWork = std::chrono::milliseconds(100);
// For free axes after the first: large enough for the usual windows, and divisible by the usual
// blocks.
constexpr int64_t kFreeSize = 24;

}  // namespace

absl::Status WarmUp(const Program& program, Executor& executor) {
  const Plan& plan = program.plan();
  Signature signature{.outputs = std::vector<int>(plan.outputs.size())};
  std::iota(signature.outputs.begin(), signature.outputs.end(), 0);
  std::vector<std::vector<Word>> buffers;
  std::vector<const void*> inputs;
  int64_t bytes_left = kMostBytes;
  for (const Port& port : plan.inputs) {
    TensorType type{plan.TypeOf(port).dtype, plan.TypeOf(port).shape};
    if (!type.shape.empty() && type.shape[0] == kFreeDim) type.shape[0] = 1;
    std::ranges::replace(type.shape, kFreeDim, kFreeSize);
    const int64_t bytes = ByteSize(type).value_or(INT64_MAX);
    if (bytes > bytes_left || plan.values[port.value].is_parameter) return absl::OkStatus();
    bytes_left -= bytes;
    const Word element = type.dtype == DataType::kBytes ? reinterpret_cast<Word>(kEmptyText) : 0;
    inputs.push_back(buffers.emplace_back(bytes / sizeof(Word) + 1, element).data());
    signature.inputs.push_back(type.shape);
  }
  const auto binding = program.Bind(signature, kMostBytes);
  if (!binding.ok() || (*binding)->cpu_cost.cpu + (*binding)->cpu_cost.cuda > kMostWork)
    return absl::OkStatus();
  std::vector<void*> outputs;
  for (const int64_t bytes : (*binding)->output_bytes)
    outputs.push_back(buffers.emplace_back(bytes / sizeof(Word) + 1).data());
  const absl::Status status = executor.Run({&program, binding->get(), inputs, outputs}).status;
  return absl::IsInternal(status) ? status : absl::OkStatus();
}

}  // namespace fenc
