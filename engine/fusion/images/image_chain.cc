#include "engine/fusion/images/image_chain.h"

#include <algorithm>

#include "engine/ops/filter_builder.h"
#include "engine/ops/resample_builder.h"
#include "engine/plan/evaluate.h"

namespace fenc {
namespace {

using Member = ImageChain::Member;

Operands OperandsOf(const Member& member, const Operands& all) {
  return {all.begin() + member.first_operand, all.begin() + member.first_operand + member.operands};
}

class ChainLowering {
 public:
  ChainLowering(const Operands& inputs, int source) : inputs_(inputs), source_(source) {}

  // `target` is the operand that the member makes, or nothing for the chain's output.
  void Add(const Member& member, const TensorType& output, std::optional<int> target) {
    if (Compose(member, output)) return;
    if (builder_) {
      Flush(member.image);
      if (Compose(member, output)) return;
    }
    const Operands operands = OperandsOf(member, inputs_);
    if (member.operation->IsView(operands)) {
      const MapAxis all{Product(output.shape), 1};
      if (!target) Emit({MapStep::Of(SizeOf(output.dtype), {&all, 1})}, {source_}, target);
      return;
    }
    const bool is_empty = Product(output.shape) == 0;
    for (const LoweredStep& step :
         is_empty ? Lowering{} : member.operation->Lower(operands, {output})) {
      std::vector<int> read = InputsOf(*member.operation, operands, step);
      for (int& i : read)
        i = i + member.first_operand == member.image ? source_ : i + member.first_operand;
      Emit(step, read, target);
    }
    source_ = target.value_or(source_);
  }

  Lowering Finish() {
    if (builder_) Flush(std::nullopt);
    return std::move(steps_);
  }

 private:
  bool Compose(const Member& member, const TensorType& output) {
    const Operand& input = inputs_[member.image];
    if (Product(input.shape) == 0 || Product(output.shape) == 0 ||
        !CheckFilterSizes(input, output).ok())
      return false;
    FilterBuilder trial = builder_ ? *builder_ : FilterBuilder(input);
    trial.set_exact(member.exact);
    if (!member.operation->traits().composable->Compose(trial, OperandsOf(member, inputs_), output))
      return false;
    builder_ = std::move(trial);
    return true;
  }

  void Flush(std::optional<int> target) {
    Emit(builder_->Finish(), {source_}, target);
    builder_.reset();
    source_ = target.value_or(source_);
  }

  void Emit(LoweredStep step, std::vector<int> read, std::optional<int> target) {
    step.inputs = std::move(read);
    step.written_operand = target;
    steps_.push_back(std::move(step));
  }

  const Operands& inputs_;
  int source_;  // The last operand that is in memory.
  std::optional<FilterBuilder> builder_;
  Lowering steps_;
};

}  // namespace

bool ImageChain::IsParameter(size_t operand) const {
  const auto member = std::ranges::find_if(members_, [&](const Member& candidate) {
    return std::cmp_less(operand, candidate.first_operand + candidate.operands);
  });
  return member->operation->IsParameter(operand - member->first_operand);
}

absl::StatusOr<Types> ImageChain::Infer(const Operands& inputs) const {
  return members_.back().operation->Infer(OperandsOf(members_.back(), inputs));
}

std::optional<LoweredStep> ImageChain::AsResampling(const Operands& inputs,
                                                    const TensorType& output) const {
  const Operand& source = inputs[members_[0].image];
  if (source.dtype != DataType::kUint8) return std::nullopt;
  ResampleBuilder builder(source.shape);
  for (size_t i = 0; i < members_.size(); ++i) {
    const Member& member = members_[i];
    const TensorType& made = i + 1 < members_.size() ? inputs[members_[i + 1].image] : output;
    if (member.exact) builder.NeedExactness();
    if (Product(inputs[member.image].shape) == 0 || Product(made.shape) == 0 ||
        !member.operation->traits().composable->Reframe(builder, OperandsOf(member, inputs), made))
      return std::nullopt;
  }
  std::optional<LoweredStep> step =
      CheckFilterSizes(source, output).ok() ? builder.Finish() : std::nullopt;
  if (step) step->inputs = {members_[0].image};
  return step;
}

Lowering ImageChain::AsFilters(const Operands& inputs, const TensorType& output) const {
  ChainLowering lowering(inputs, members_[0].image);
  for (size_t i = 0; i + 1 < members_.size(); ++i)
    lowering.Add(members_[i], inputs[members_[i + 1].image], members_[i + 1].image);
  lowering.Add(members_.back(), output, std::nullopt);
  return lowering.Finish();
}

Lowering ImageChain::Lower(const Operands& inputs, const Types& outputs) const {
  std::optional<LoweredStep> resampling = AsResampling(inputs, outputs[0]);
  if (!resampling) return AsFilters(inputs, outputs[0]);
  // With no levels to round to and only two rows in a window, one pass is faster on the GPU than
  // two. An image map needs resamplings all the same, to make images of many sizes in one launch.
  const auto& step = std::get<ResampleStep>(resampling->step);
  if (!in_image_map_ && step.rounding == ResampleRounding::kNone && step.rows.taps <= 2 &&
      step.columns.taps <= 4) {
    if (Lowering filters = AsFilters(inputs, outputs[0]); filters.size() == 1) return filters;
  }
  return {*std::move(resampling)};
}

}  // namespace fenc
