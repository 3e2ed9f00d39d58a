// Cast between numbers and text, spelled as ONNX Runtime spells them.
#pragma once

#include "engine/ops/routine.h"

namespace fenc {

class TextCast final : public Routine {
 public:
  explicit TextCast(DataType to) : to_(to) {}

  Traits traits() const override {
    return {.kind = "text", .needs_exact_inputs = true, .routine = this, .text_cast = this};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    return Types{{to_, inputs[0].shape, inputs[0].any_rank}};
  }
  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }
  double Nanoseconds(const Operands& inputs) const override;
  absl::StatusOr<std::vector<Literal>> Run(std::span<const Literal> inputs,
                                           Allowance& allowance) const override;

 private:
  DataType to_;
};

}  // namespace fenc
