// ONNX defines its image operators on NCHW, so an NHWC model is Transpose, operator, Transpose.
//
// Whatever is made from channels-last data is given a channels-last twin here, and each reader gets
// a Transpose of its own from that twin. Fusion then takes every Transpose into the step beside it,
// so that only the twins exist in memory. An NCHW model is left alone.

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "base/status.h"
#include "engine/ops/movement.h"
#include "engine/plan/evaluate.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// A merged Transpose copies the names of those before it, which along a chain would be quadratic.
constexpr size_t kMaxMerged = 8;

const Permutation* PermutationOf(const PlanNode& node) {
  const auto* transpose = node.operation->traits().transpose;
  return transpose != nullptr ? &transpose->permutation() : nullptr;
}

class LayoutPass {
 public:
  explicit LayoutPass(Plan& plan) : plan_(plan) {}

  absl::Status Run() {
    for (PlanNode& node : std::exchange(plan_.nodes, {})) {
      if (PermutationOf(node) != nullptr) {
        Add(Merged(std::move(node)));
      } else if (node.info->layout == Layout::kFixed || node.outputs.size() > 1 ||
                 plan_.values[node.outputs[0]].type.any_rank) {
        Add(std::move(node));
      } else {
        const Link link = plan_.LinkOf(node);
        FENC_RETURN_IF_ERROR(link.role == Link::kNone ? RunOnTwins(std::move(node))
                                                      : Surround(std::move(node), link));
      }
    }
    return absl::OkStatus();
  }

 private:
  void Add(PlanNode node) {
    if (PermutationOf(node) != nullptr && !plan_.values[node.inputs[0]].type.any_rank)
      transposes_[node.outputs[0]] = node;
    plan_.nodes.push_back(std::move(node));
  }

  // Gives the node a new output, of the type that its inputs now imply.
  absl::StatusOr<ValueId> AddAnew(PlanNode node) {
    FENC_ASSIGN_OR_RETURN(const Types types, node.operation->Infer(plan_.OperandsOf(node.inputs)));
    node.outputs = {plan_.AddValue(types[0])};
    Add(node);
    return node.outputs[0];
  }

  // The Transpose that makes a value from its twin, if it has one.
  const PlanNode* FromTwin(ValueId id) const {
    const auto found = transposes_.find(id);
    if (found == transposes_.end()) return nullptr;
    const Permutation& permutation = *PermutationOf(found->second);
    const auto rank = static_cast<int>(permutation.size());
    return rank >= 3 && permutation == ToChannelsFirst(rank) ? &found->second : nullptr;
  }

  // Makes `value` from its twin, for the readers that want it as the model has it.
  void AddFromTwin(const PlanNode& maker, ValueId twin, ValueId value) {
    const auto operation =
        std::make_shared<Transpose>(ToChannelsFirst(plan_.values[twin].type.rank()));
    Add({.info = maker.info, .operation = operation, .inputs = {twin}, .outputs = {value}});
  }

  // Two that cancel leave the identity permutation, which is a view.
  PlanNode Merged(PlanNode second) const {
    const auto found = transposes_.find(second.inputs[0]);
    if (found == transposes_.end() || found->second.names.size() >= kMaxMerged) return second;
    const PlanNode& first = found->second;
    Permutation both = *PermutationOf(second);
    for (int64_t& axis : both) axis = (*PermutationOf(first))[axis];
    second.operation = std::make_shared<Transpose>(std::move(both));
    second.inputs = first.inputs;
    second.names.insert(second.names.begin(), first.names.begin(), first.names.end());
    return second;
  }

  // For a node that will be fused with the Transposes around it.
  absl::Status Surround(PlanNode node, Link link) {
    const PlanNode* transpose = FromTwin(node.inputs[link.operand]);
    const bool applies =
        transpose != nullptr && !node.operation->IsView(plan_.OperandsOf(node.inputs));
    if (applies) {
      FENC_ASSIGN_OR_RETURN(node.inputs[link.operand], AddAnew(*transpose));
      node.channels_last = true;
    }
    if (!applies || link.role == Link::kEnds) {
      Add(std::move(node));
      return absl::OkStatus();
    }
    const ValueId output = node.outputs[0];
    const TensorType type = plan_.values[output].type;
    node.outputs[0] = plan_.AddValue(type);
    Add(node);
    const auto back = std::make_shared<Transpose>(ToChannelsLast(type.rank()));
    FENC_ASSIGN_OR_RETURN(const ValueId twin,
                          AddAnew({.info = node.info, .operation = back, .inputs = node.outputs}));
    AddFromTwin(node, twin, output);
    return absl::OkStatus();
  }

  // For any other, such as a sum of two images: it runs on the twins if all its tensors have one.
  absl::Status RunOnTwins(PlanNode node) {
    const int rank = plan_.values[node.outputs[0]].type.rank();
    const auto has_twin = [&](ValueId id) {
      return FromTwin(id) != nullptr && plan_.values[id].type.rank() == rank;
    };
    const auto can_move = [&](ValueId id) { return has_twin(id) || plan_.OperandOf(id).data; };
    PlanNode moved = node;
    moved.channels_last =
        std::ranges::any_of(node.inputs, has_twin) && std::ranges::all_of(node.inputs, can_move);
    const Permutable* permutable = node.operation->traits().permutable;
    moved.operation = moved.channels_last && permutable != nullptr
                          ? permutable->Permuted(ToChannelsLast(rank))
                          : nullptr;
    if (moved.operation == nullptr) {
      Add(std::move(node));
      return absl::OkStatus();
    }
    for (ValueId& id : moved.inputs) {
      FENC_ASSIGN_OR_RETURN(id, has_twin(id) ? FromTwin(id)->inputs[0] : TwinOfConstant(id, rank));
    }
    FENC_ASSIGN_OR_RETURN(const ValueId twin, AddAnew(std::move(moved)));
    AddFromTwin(node, twin, node.outputs[0]);
    return absl::OkStatus();
  }

  absl::StatusOr<ValueId> TwinOfConstant(ValueId id, int rank) {
    if (const auto found = constant_twins_.find({id, rank}); found != constant_twins_.end())
      return found->second;
    Operand constant = plan_.OperandOf(id);
    constant.shape.insert(constant.shape.begin(), rank - constant.rank(), 1);
    const Transpose transpose(ToChannelsLast(rank));
    FENC_ASSIGN_OR_RETURN(const Types types, transpose.Infer({constant}));
    FENC_ASSIGN_OR_RETURN(const auto data, Evaluate(transpose, {constant}, types));
    return constant_twins_[{id, rank}] = plan_.AddConstant({types[0], data[0]});
  }

  Plan& plan_;
  absl::flat_hash_map<ValueId, PlanNode> transposes_;                     // By output.
  absl::flat_hash_map<std::pair<ValueId, int>, ValueId> constant_twins_;  // By value and rank.
};

}  // namespace

absl::Status UseChannelsLast(Plan& plan) { return LayoutPass(plan).Run(); }

}  // namespace fenc
