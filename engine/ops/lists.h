// The operations that take a list for each row; see kernels/core/list_steps.h.
#pragma once

#include <optional>

#include "engine/ops/registry.h"

namespace fenc {

// Operand 0 is the items, operand 1 the offsets, and operand 2 a weight for each item. Without
// offsets, the items' last axis is a list.
class ListOperation : public Operation {
 public:
  static constexpr int kItems = 0;
  static constexpr int kOffsets = 1;
  static constexpr int kWeights = 2;

  // What a node's attributes say of its lists.
  static absl::StatusOr<Lists> ReadLists(Attributes& attributes);

  bool has_last_offset() const { return lists_.has_last_offset; }
  // Whether its output has a place for each item, and not for each list.
  virtual bool gives_items() const = 0;
  // Whether the items matter, and not only their number.
  virtual bool reads_items() const { return true; }

 protected:
  explicit ListOperation(const Lists& lists) : lists_(lists) {}

  // The axes that have a place for each list. `items` are the axes that have one for each item.
  absl::StatusOr<Shape> RowsOf(const Shape& items, const Operands& inputs) const;
  // For a request's sizes. It appends the offsets, if there are any, to a step's `step_inputs`.
  Lists ListsOf(const Shape& items, const Operands& inputs, std::vector<int>& step_inputs) const;

  // Appends an optional operand, and gives its position among a step's inputs, or kNoInput.
  static int8_t AddInput(const Operands& inputs, int operand, std::vector<int>& step_inputs);

 private:
  Lists lists_;
};

// Gives a vector for each item, and may pool those of each list. Operand 3 is the vectors that the
// items pick, and operand 4 the one for an unknown key. Without them, each item is its own vector.
class Bag final : public ListOperation {
 public:
  static constexpr int kVectors = 3;
  static constexpr int kUnknown = 4;
  using Pooling = BagStep::Pooling;

  Bag(Pooling pooling, const Lists& lists, bool may_fail)
      : ListOperation(lists), pooling_(pooling), may_fail_(may_fail) {}

  // Whether a tensor can be its operand 3.
  static bool CanPick(const TensorType& vectors);

  bool pools() const { return pooling_ != Pooling::kNone; }
  // The same, with its items looked up first.
  OperationPtr After(const LookupStep& lookup) const;
  // The same, with the vectors that `picker` gives as its items.
  OperationPtr After(const Bag& picker) const;

  Traits traits() const override {
    return {.kind = pools() ? "pool" : "gather",
            .may_fail = may_fail_,
            .reads_text_on_gpu = true,
            .list = this,
            .bag = this};
  }
  bool gives_items() const override { return !pools(); }

  bool KeepsRows(const Operands& inputs) const override;
  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override;
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;

 private:
  Pooling pooling_;
  bool may_fail_;
  std::optional<LookupStep> lookup_;
};

}  // namespace fenc
