// ONNX defines its image operators on NCHW, so an NHWC model is Transpose, operator, Transpose. The
// first Transpose is moved past each operator that can do without it, until it meets the second.
// An NCHW model is left alone: its operators have NCHW forms that need no copy.

#include <numeric>

#include <absl/container/flat_hash_map.h>

#include "kernels/core/status_macros.h"
#include "server/ops/movement.h"
#include "server/plan/passes.h"

namespace fenc {
namespace {

const Permutation* PermutationOf(const PlanNode& node) {
  const auto* transpose = dynamic_cast<const Transpose*>(node.operation.get());
  return transpose != nullptr ? &transpose->permutation() : nullptr;
}

// Whether it is [0, 3, 1, 2], or the like for another rank.
bool MovesChannelsFirst(const Permutation& permutation) {
  if (permutation.size() < 3) return false;
  Permutation expected(permutation.size());
  expected[1] = std::ssize(permutation) - 1;
  std::iota(expected.begin() + 2, expected.end(), 1);
  return permutation == expected;
}

class LayoutPass {
 public:
  explicit LayoutPass(Plan& plan) : plan_(plan) {}

  absl::Status Run() {
    for (PlanNode& node : std::exchange(plan_.nodes, {})) {
      const auto found =
          node.inputs.size() == 1 ? transposes_.find(node.inputs[0]) : transposes_.end();
      if (found == transposes_.end()) {
        Add(std::move(node));
        continue;
      }
      const PlanNode before = plan_.nodes[found->second];
      if (PermutationOf(node) != nullptr) {
        Add(Merge(before, std::move(node)));
      } else if (node.info->layout != Layout::kFixed &&
                 MovesChannelsFirst(*PermutationOf(before))) {
        FENC_RETURN_IF_ERROR(Swap(before, std::move(node)));
      } else {
        Add(std::move(node));
      }
    }
    return absl::OkStatus();
  }

 private:
  void Add(PlanNode node) {
    if (PermutationOf(node) != nullptr && !plan_.values[node.inputs[0]].type.any_rank)
      transposes_[node.outputs[0]] = plan_.nodes.size();
    plan_.nodes.push_back(std::move(node));
  }

  // Two that cancel leave the identity permutation, which is a view.
  static PlanNode Merge(const PlanNode& first, PlanNode second) {
    Permutation both = *PermutationOf(second);
    for (int64_t& axis : both) axis = (*PermutationOf(first))[axis];
    second.operation = std::make_shared<Transpose>(std::move(both));
    second.inputs = first.inputs;
    second.names.insert(second.names.begin(), first.names.begin(), first.names.end());
    return second;
  }

  // The old Transpose stays for any other reader; pruning drops it if there is none.
  absl::Status Swap(PlanNode transpose, PlanNode node) {
    if (node.info->layout == Layout::kImage) {
      node.operation = node.operation->ToChannelsLast();
      node.channels_last = true;
    }
    node.inputs = transpose.inputs;
    FENC_ASSIGN_OR_RETURN(const Types types, node.operation->Infer(plan_.OperandsOf(node.inputs)));
    const std::vector<ValueId> old_outputs = node.outputs;
    for (size_t i = 0; i < types.size(); ++i) node.outputs[i] = plan_.AddValue(types[i]);
    Add(node);
    for (size_t i = 0; i < types.size(); ++i) {
      transpose.inputs = {node.outputs[i]};
      transpose.outputs = {old_outputs[i]};
      Add(transpose);
    }
    return absl::OkStatus();
  }

  Plan& plan_;
  absl::flat_hash_map<ValueId, size_t> transposes_;  // By output: the node's position.
};

}  // namespace

absl::Status UseChannelsLast(Plan& plan) { return LayoutPass(plan).Run(); }

}  // namespace fenc
