#include "engine/hints/image_hints.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <string_view>

#include "engine/ops/movement.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

constexpr int kImageRank = 4;

bool IsImage(const TensorType& type) { return type.rank() == 3 || type.rank() == kImageRank; }

bool Is(const PlanNode& node, std::string_view op_type) { return node.info->op_type == op_type; }

// Follows each axis through the model, and notes those that some operator treats as channels. In
// Transpose(perm=[0,3,1,2]) then MaxPool, the pool's channels are its axis 1, which is the input's
// axis 3: the input is channels-last.
class ChannelAxes {
 public:
  explicit ChannelAxes(const Plan& plan) : plan_(plan), same_as_(plan.values.size() * kImageRank) {
    std::iota(same_as_.begin(), same_as_.end(), 0);
    for (const PlanNode& node : plan.nodes) Follow(node);
    for (const int axis : marked_) channels_.insert(Root(axis));
  }

  std::optional<ImageLayout> LayoutOf(ValueId id) {
    if (!IsImage(plan_.values[id].type)) return std::nullopt;
    const auto holds_channels = [&](int back) { return channels_.contains(Root(Axis(id, back))); };
    if (holds_channels(1) || holds_channels(0) == holds_channels(2)) return std::nullopt;
    return holds_channels(0) ? ImageLayout::kChannelsLast : ImageLayout::kChannelsFirst;
  }

 private:
  // Axes count back from the last, so that an image has the same ones with or without a batch.
  static int Axis(ValueId id, int64_t back) { return id * kImageRank + static_cast<int>(back); }

  int Root(int axis) {
    while (same_as_[axis] != axis) axis = same_as_[axis] = same_as_[same_as_[axis]];
    return axis;
  }

  void Unite(int a, int b) { same_as_[Root(a)] = Root(b); }

  void UniteAll(ValueId input, ValueId output) {
    const Value& value = plan_.values[input];
    if (!IsImage(value.type) || value.constant) return;
    const int rank = std::min(value.type.rank(), plan_.values[output].type.rank());
    for (int back = 0; back < rank; ++back) Unite(Axis(input, back), Axis(output, back));
  }

  void Follow(const PlanNode& node) {
    const ValueId output = node.outputs[0];
    const int rank = plan_.values[output].type.rank();
    if (!IsImage(plan_.values[output].type)) return;
    const Operation* operation = node.operation.get();
    if (const auto* transpose = operation->traits().transpose) {
      for (int i = 0; i < rank; ++i) {
        Unite(Axis(output, rank - 1 - i),
              Axis(node.inputs[0], rank - 1 - transpose->permutation()[i]));
      }
    } else if (operation->traits().pointwise != nullptr) {
      FollowPointwise(node);
    } else if (node.info->layout == Layout::kImage) {
      if (rank != kImageRank) return;
      UniteAll(node.inputs[0], output);
      marked_.push_back(Axis(output, operation->traits().channels_last ? 0 : 2));
    } else if (node.info->layout == Layout::kImageOfAnyOrder) {
      UniteAll(node.inputs[0], output);
      MarkAxisThatKeepsItsSize(node);
    } else if (Is(node, "Concat")) {
      for (const ValueId id : node.inputs) UniteAll(id, output);
    } else if (Is(node, "Slice") || Is(node, "Split") || !node.tables.empty() ||
               AddsOrDropsBatch(node)) {
      UniteAll(node.inputs[0], output);
    }
  }

  // A constant with a few values along one axis, such as a mean, has one for each channel.
  void FollowPointwise(const PlanNode& node) {
    const ValueId output = node.outputs[0];
    for (const ValueId id : node.inputs) {
      UniteAll(id, output);
      const Shape& shape = plan_.values[id].type.shape;
      if (!plan_.values[id].constant || (Product(shape) != 3 && Product(shape) != 4)) continue;
      const auto along = std::ranges::find(shape, Product(shape));
      if (along != shape.end()) marked_.push_back(Axis(output, shape.end() - along - 1));
    }
  }

  // Where Resize or Pad changes two of the last three axes, the third holds the channels.
  void MarkAxisThatKeepsItsSize(const PlanNode& node) {
    Operands inputs = plan_.OperandsOf(node.inputs);
    Shape after = plan_.values[node.outputs[0]].type.shape;
    if (after.size() != inputs[0].shape.size()) return;
    if (std::ranges::all_of(inputs.begin() + 1, inputs.end(),
                            [](const Operand& input) { return !input.present || input.data; })) {
      // Free sizes hide the change, so try one that no model is likely to ask for.
      constexpr int64_t kTrialSize = 101;
      std::ranges::replace(inputs[0].shape, kFreeDim, kTrialSize);
      if (const auto types = node.operation->Infer(inputs); types.ok()) after = types->at(0).shape;
    }
    std::vector<int> kept;
    for (int back = 0; back < 3; ++back) {
      const int64_t size = after.rbegin()[back];
      if (size == kFreeDim || size == inputs[0].shape.rbegin()[back]) kept.push_back(back);
    }
    if (kept.size() == 1) marked_.push_back(Axis(node.outputs[0], kept[0]));
  }

  bool AddsOrDropsBatch(const PlanNode& node) const {
    if (!Is(node, "Squeeze") && !Is(node, "Unsqueeze")) return false;
    const Operand axes = plan_.OperandOf(node.inputs[1]);
    return axes.data && axes.Integers() == std::vector<int64_t>{0};
  }

  const Plan& plan_;
  std::vector<int> same_as_;  // A union-find forest of axes.
  std::vector<int> marked_;
  std::set<int> channels_;  // The roots of the marked axes.
};

// Follows each input's pixels for as long as they are only moved, resampled or multiplied.
class PixelRanges {
 public:
  struct Pixels {
    bool operator==(const Pixels&) const = default;
    int input = 0;
    double gain = 1;
  };

  explicit PixelRanges(const Plan& plan)
      : plan_(plan), pixels_(plan.values.size()), whites_(plan.inputs.size()) {
    for (int i = 0; i < std::ssize(plan.inputs); ++i) {
      if (IsImage(plan.TypeOf(plan.inputs[i]))) pixels_[plan.inputs[i].value] = Pixels{i};
    }
    for (const PlanNode& node : plan.nodes) pixels_[node.outputs[0]] = Follow(node);
  }

  const std::optional<Pixels>& PixelsOf(ValueId id) const { return pixels_[id]; }

  std::optional<double> WhiteOf(int input) const {
    return whites_[input].size() == 1 ? std::optional(*whites_[input].begin()) : std::nullopt;
  }

 private:
  std::optional<Pixels> Follow(const PlanNode& node) {
    if (const auto* pointwise = node.operation->traits().pointwise)
      return FollowArithmetic(node, *pointwise);
    if (node.inputs.empty() || node.inputs[0] == kNoValue) return std::nullopt;
    const std::optional<Pixels>& first = pixels_[node.inputs[0]];
    if (!first ||
        plan_.values[node.inputs[0]].type.dtype != plan_.values[node.outputs[0]].type.dtype)
      return std::nullopt;
    if (Is(node, "Concat")) {
      const auto is_alike = [&](ValueId id) { return pixels_[id] == first; };
      return std::ranges::all_of(node.inputs, is_alike) ? first : std::nullopt;
    }
    constexpr std::string_view kKeepRange[] = {"AveragePool",   "DepthToSpace", "GlobalAveragePool",
                                               "GlobalMaxPool", "GridSample",   "MaxPool",
                                               "Pad",           "Resize",       "SpaceToDepth"};
    const bool keeps = node.operation->traits().only_moves ||
                       node.operation->traits().transpose != nullptr ||
                       std::ranges::count(kKeepRange, node.info->op_type) > 0;
    return keeps ? first : std::nullopt;
  }

  std::optional<Pixels> FollowArithmetic(const PlanNode& node, const Pointwise& pointwise) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return pixels_[id].has_value(); }))
      return std::nullopt;
    const Operands inputs = plan_.OperandsOf(node.inputs);
    const absl::StatusOr<Function> function = pointwise.FunctionFor(inputs);
    if (!function.ok() || !IsFloat(function->result)) return std::nullopt;
    const Op op = function->op;
    if (op == Op::kCast) return pixels_[node.inputs[0]];
    if (op != Op::kMul && op != Op::kDiv && op != Op::kSub) return std::nullopt;

    const int image = op == Op::kMul && inputs[0].data ? 1 : 0;
    const Operand& constant = inputs[1 - image];
    if (!constant.data || Product(constant.shape) < 1 || Product(constant.shape) > 4)
      return std::nullopt;
    Pixels pixels = *pixels_[node.inputs[image]];
    const auto [least, greatest] = std::ranges::minmax(constant.Reals());
    if (op == Op::kSub) {
      // Subtracting three constants removes each colour's mean, whose size shows the pixels' range.
      if (pixels.gain != 1 || Product(constant.shape) != 3) return std::nullopt;
      if (least >= 0.25 && greatest <= 0.75) whites_[pixels.input].insert(1);
      if (least >= 64 && greatest <= 192) whites_[pixels.input].insert(255);
      return std::nullopt;
    }
    const double factor = op == Op::kMul ? least : 1 / least;
    if (least != greatest || !std::isnormal(pixels.gain * factor)) return std::nullopt;
    if (pixels.gain == 1 && std::abs(factor * 255 - 1) < 1e-4) whites_[pixels.input].insert(255);
    pixels.gain *= factor;
    return pixels;
  }

  const Plan& plan_;
  std::vector<std::optional<Pixels>> pixels_;  // By value.
  std::vector<std::set<double>> whites_;       // By input: the values of white that are implied.
};

}  // namespace

void FindImageHints(Plan& plan) {
  ChannelAxes axes(plan);
  const PixelRanges ranges(plan);
  for (int i = 0; i < std::ssize(plan.inputs); ++i) {
    Port& input = plan.inputs[i];
    input.hints.layout = axes.LayoutOf(input.value);
    if (IsFloat(plan.TypeOf(input).dtype)) input.hints.white = ranges.WhiteOf(i);
  }
  for (Port& output : plan.outputs) {
    output.hints.layout = axes.LayoutOf(output.value);
    const auto& pixels = ranges.PixelsOf(output.value);
    if (!pixels || !IsFloat(plan.TypeOf(output).dtype)) continue;
    output.hints.pixels_of_input = pixels->input;
    output.hints.gain = pixels->gain;
  }
}

}  // namespace fenc
