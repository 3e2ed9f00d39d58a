#include "server/batching/request.h"

#include <algorithm>

namespace fenc {

void Gather(const Pieces& pieces, void* to) {
  auto* next = static_cast<char*>(to);
  for (const std::string_view piece : pieces) next += piece.copy(next, piece.size());
}

int64_t SizeOf(const Pieces& pieces) {
  int64_t size = 0;
  for (const std::string_view piece : pieces) size += std::ssize(piece);
  return size;
}

void Request::SetCall(Call checked) {
  call_ = std::move(checked);
  const Signature& signature = call_->signature();
  const Binding& binding = call_->binding();
  const Plan& plan = call_->program().plan();
  mergeable = plan.row_wise && !inputs.empty();
  lengths = mergeable ? FirstAxes(plan, signature) : FirstAxes();
  rows = mergeable ? lengths.rows() : 1;
  input_bytes = output_bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    input_bytes += SizeOf(inputs[i].pieces);
    // An input of one row may be broadcast over another's many.
    mergeable =
        mergeable && !inputs[i].in_place && signature.inputs[i][0] == lengths.Of(plan.inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    output_bytes += outputs[i] ? 0 : binding.output_bytes[i];
    mergeable = mergeable && !outputs[i] &&
                HasRows(binding.outputs[i], lengths.Of(plan.outputs[signature.outputs[i]]));
  }
}

Memories Request::MemoriesWith(Memory of_inputs, Memory of_outputs) const {
  Memories memories;
  for (const RequestInput& input : inputs)
    memories.push_back(input.in_place ? input.in_place->memory : of_inputs);
  for (const std::optional<InPlace>& output : outputs)
    memories.push_back(output ? output->memory : of_outputs);
  return memories;
}

bool Request::MergesWith(const Request& other) const {
  const auto rows_are_alike = [](const Shape& a, const Shape& b) {
    return std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end(), std::equal_to());
  };
  const Signature& ours = call().signature();
  const Signature& theirs = other.call().signature();
  return mergeable && other.mergeable && &call().program() == &other.call().program() &&
         (&call().binding() == &other.call().binding() ||
          (ours.outputs == theirs.outputs && ours.images == theirs.images &&
           std::ranges::equal(ours.inputs, theirs.inputs, rows_are_alike)));
}

}  // namespace fenc
