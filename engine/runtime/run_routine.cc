#include "engine/runtime/run_routine.h"

#include <algorithm>

#include "base/status.h"

namespace fenc {
namespace {

// The rows of a tensor that are one share's. A sole share has all of it, whatever its rank.
Literal PartOf(TensorType type, void* data, Share share) {
  int64_t offset = 0;
  if (share.count > 1) {
    const auto [first, end] = share.Of(type.shape[0]);
    offset = *ByteSize(type) / type.shape[0] * first;
    type.shape[0] = end - first;
  }
  return {type,
          HostBuffer::Adopt(nullptr, static_cast<std::byte*>(data) + offset, *ByteSize(type))};
}

absl::StatusOr<std::vector<Literal>> RunShare(const CallRoutine& call,
                                              std::span<void* const> inputs,
                                              std::span<void* const> outputs, Share share,
                                              Allowance& allowance) {
  const Routine& routine = *call.node->operation->traits().routine;
  std::vector<Literal> given(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    given[i] = PartOf(call.input_types[i], inputs[i], share);
  FENC_ASSIGN_OR_RETURN(std::vector<Literal> results, routine.Run(given, allowance));
  if (routine.has_late_outputs()) return results;
  for (size_t i = 0; i < results.size(); ++i) {
    const Literal target = PartOf(call.output_types[i], outputs[i], share);
    if (results[i].type != target.type)
      return Invalid("it gave ", ToString(results[i].type), "; expected ", ToString(target.type));
    std::copy_n(results[i].data.data(), target.data.size(), target.data.data());
    if (target.type.dtype != DataType::kBytes) allowance.GiveBack(target.data.size());
  }
  std::erase_if(results, [](const Literal& made) { return made.type.dtype != DataType::kBytes; });
  return results;
}

}  // namespace

absl::StatusOr<std::vector<Literal>> RunRoutine(const CallRoutine& call,
                                                std::span<void* const> inputs,
                                                std::span<void* const> outputs, Backend& cpu,
                                                bool on_one_thread, Allowance& allowance) {
  // A routine without late outputs has one input, and keeps its rows apart.
  const bool can_share = !on_one_thread && call.input_types.size() == 1 &&
                         call.input_types[0].rank() > 0 &&
                         !call.node->operation->traits().routine->has_late_outputs();
  const int64_t rows = can_share ? call.input_types[0].shape[0] : 1;
  const auto shares =
      static_cast<int>(std::min<int64_t>(SharesFor(call.cpu_cost, cpu.cores()), rows));
  if (shares <= 1) return RunShare(call, inputs, outputs, {0, 1}, allowance);
  std::vector<absl::StatusOr<std::vector<Literal>>> parts(shares);
  cpu.RunShares(shares, [&](Share share) {
    parts[share.index] = RunShare(call, inputs, outputs, share, allowance);
  });
  std::vector<Literal> kept;
  for (const absl::StatusOr<std::vector<Literal>>& part : parts) {
    FENC_RETURN_IF_ERROR(part.status());
    kept.insert(kept.end(), part->begin(), part->end());
  }
  return kept;
}

}  // namespace fenc
