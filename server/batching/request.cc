#include "server/batching/request.h"

#include <algorithm>

#include "base/status.h"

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

absl::Status Request::Bind(const Program& with) {
  program = &with;
  FENC_ASSIGN_OR_RETURN(binding, with.Bind(signature, most_bytes));
  mergeable = with.plan().row_wise && !inputs.empty();
  rows = mergeable ? signature.inputs[0][0] : 1;
  input_bytes = output_bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    input_bytes += SizeOf(inputs[i].pieces);
    // An input of one row may be broadcast over another's many.
    mergeable = mergeable && !inputs[i].in_place && signature.inputs[i][0] == rows;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    output_bytes += outputs[i] ? 0 : binding->output_bytes[i];
    mergeable = mergeable && !outputs[i] && HasRows(binding->outputs[i], rows);
  }
  return absl::OkStatus();
}

void Request::NoteMemory(Memory of_inputs, Memory of_outputs, Signature& into) const {
  into.memory.clear();
  for (const RequestInput& input : inputs)
    into.memory.push_back(input.in_place ? input.in_place->memory : of_inputs);
  for (const std::optional<InPlace>& output : outputs)
    into.memory.push_back(output ? output->memory : of_outputs);
}

bool Request::MergesWith(const Request& other) const {
  const auto rows_are_alike = [](const Shape& a, const Shape& b) {
    return std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end(), std::equal_to());
  };
  return mergeable && other.mergeable && program == other.program &&
         (binding == other.binding ||
          (signature.outputs == other.signature.outputs &&
           std::ranges::equal(signature.inputs, other.signature.inputs, rows_are_alike)));
}

}  // namespace fenc
