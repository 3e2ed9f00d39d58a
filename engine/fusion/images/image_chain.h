// A chain of image operations, each read only by the next, that is lowered as a whole.
#pragma once

#include <vector>

#include "engine/ops/operation.h"

namespace fenc {

// Its operands are those of all its members in turn, so it sees the type of every value between
// them. It is one step, unless a request's sizes keep some member from composing with those before
// it; the value between them is then written out.
class ImageChain final : public Operation {
 public:
  struct Member {
    OperationPtr operation;
    int first_operand = 0;
    int operands = 0;
    int image = 0;  // Among the chain's operands: the previous member's output.
    bool exact = false;
  };

  ImageChain(std::vector<Member> members, const char* kind, bool in_image_map)
      : members_(std::move(members)), kind_(kind), in_image_map_(in_image_map) {}

  Traits traits() const override { return {.kind = kind_}; }

  bool IsParameter(size_t operand) const override;
  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;

 private:
  std::optional<LoweredStep> AsResampling(const Operands& inputs, const TensorType& output) const;
  Lowering AsFilters(const Operands& inputs, const TensorType& output) const;

  std::vector<Member> members_;
  const char* kind_;
  bool in_image_map_;
};

}  // namespace fenc
