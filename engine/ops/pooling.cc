// MaxPool, AveragePool and their global forms.

#include <algorithm>
#include <numeric>

#include "engine/ops/filter_builder.h"
#include "engine/ops/image_operation.h"
#include "engine/ops/primitives.h"
#include "engine/ops/window_attributes.h"

namespace fenc {
namespace {

absl::Status CheckType(Reducer reducer, const Operand& input) {
  if (reducer == Reducer::kMean || IsFloat(input.dtype)) return CheckIsFloat(input);
  if (IsPixelType(input.dtype)) return absl::OkStatus();
  return Invalid("its input is ", NameOf(input.dtype),
                 "; expected INT8, UINT8, FP16, FP32 or FP64");
}

// The most taps of one window that can lie inside the input.
int64_t MaxTaps(const WindowAxis& axis) {
  return std::min(axis.kernel, CeilDiv(axis.input, axis.dilation));
}

class Pool final : public ComposedOperation {
 public:
  struct Options {
    bool counts_padding = false;
    bool column_major_indices = false;
  };

  Pool(WindowAttributes window, Reducer reducer, Options options)
      : window_(std::move(window)), reducer_(reducer), options_(options) {}

  Traits traits() const override {
    return {
        .kind = "window", .needs_exact_inputs = reducer_ == Reducer::kArgMax, .composable = this};
  }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kFilters}; }

  bool KeepsRows(const Operands& /*inputs*/) const override {
    return reducer_ != Reducer::kArgMax;  // An index counts the images before it.
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& input = inputs[0];
    FENC_RETURN_IF_ERROR(CheckType(reducer_, input));
    if (input.shape.size() != window_.axes.size() + 2) {
      return Invalid("kernel_shape needs rank ", window_.axes.size() + 2, ", got ",
                     ToString(input));
    }
    FENC_RETURN_IF_ERROR(CheckHasPixels(std::span(input.shape).subspan(2)));
    TensorType output{reducer_ == Reducer::kArgMax ? DataType::kInt64 : input.dtype, input.shape};
    for (int axis = 2; axis < input.rank(); ++axis) {
      if (input.shape[axis] == kFreeDim) continue;
      FENC_ASSIGN_OR_RETURN(const WindowAxis resolved, Resolve(input, axis));
      FENC_RETURN_IF_ERROR(CheckTaps(axis, resolved.output, MaxTaps(resolved)));
      output.shape[axis] = resolved.output;
    }
    FENC_RETURN_IF_ERROR(CheckFilterSizes(input, output));
    return Types{output};
  }

  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& /*output*/) const override {
    const Shape& shape = inputs[0].shape;
    Shape index_strides = DenseStrides(shape);
    if (options_.column_major_indices) {
      std::exclusive_scan(shape.begin() + 2, shape.end(), index_strides.begin() + 2, int64_t{1},
                          std::multiplies());
    }
    std::vector<Windows> windows;
    for (int axis = reducer_ == Reducer::kArgMax ? 0 : 2; axis < inputs[0].rank(); ++axis) {
      const WindowAxis along =
          axis < 2 ? WindowAxis{shape[axis], shape[axis]} : *Resolve(inputs[0], axis);
      windows.push_back({axis, MaxTaps(along), TapsAlong(along, index_strides[axis])});
    }
    return builder.Filter(reducer_, std::move(windows));
  }

 private:
  absl::StatusOr<WindowAxis> Resolve(const Operand& input, int axis) const {
    return window_.Resolve(axis - 2, input.shape[axis], window_.axes[axis - 2].kernel);
  }

  std::vector<DraftTap> TapsAlong(const WindowAxis& axis, int64_t index_stride) const {
    std::vector<DraftTap> table;
    for (int64_t position = 0; position < axis.output; ++position) {
      const int64_t start = position * axis.stride - axis.pad_begin;
      const auto taps_before = [&](int64_t place) {
        return place <= start ? 0 : std::min(axis.kernel, CeilDiv(place - start, axis.dilation));
      };
      const int64_t skipped = taps_before(0);
      const int64_t count = taps_before(axis.input) - skipped;
      const int64_t divisor = std::max<int64_t>(
          options_.counts_padding ? taps_before(axis.input + axis.pad_end) : count, 1);
      for (int64_t tap = 0; tap < MaxTaps(axis); ++tap) {
        // A maximum may as well read its last tap again, which needs no test.
        const int64_t taken = reducer_ == Reducer::kMax ? std::min(tap, count - 1) : tap;
        const int64_t place = start + (skipped + taken) * axis.dilation;
        const bool inside = taken >= 0 && taken < count;
        const int64_t weight = reducer_ == Reducer::kMean ? divisor
                               : inside                   ? place * index_stride
                                                          : 0;
        table.push_back({inside ? place : Tap::kOutside, static_cast<double>(weight)});
      }
    }
    return table;
  }

  WindowAttributes window_;
  Reducer reducer_;
  Options options_;
};

absl::StatusOr<WindowAttributes> ParseWindow(Attributes& attributes) {
  const size_t count = attributes.Ints("kernel_shape").value_or(std::vector<int64_t>{}).size();
  if (count < 1 || count > 3)
    return Invalid("kernel_shape has ", count, " values; expected 1 to 3");
  FENC_ASSIGN_OR_RETURN(WindowAttributes window, WindowAttributes::Parse(attributes, count));
  window.ceil_mode = attributes.Flag("ceil_mode");
  return window;
}

absl::StatusOr<Values> ExpandMaxPool(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(const WindowAttributes window, ParseWindow(context.attributes));
  const Pool::Options options{.column_major_indices = context.attributes.Flag("storage_order")};
  Values outputs = {
      context.Emit(std::make_shared<Pool>(window, Reducer::kMax, Pool::Options{}), context.inputs)};
  if (context.node.outputs.size() > 1) {
    outputs.push_back(
        context.Emit(std::make_shared<Pool>(window, Reducer::kArgMax, options), context.inputs));
  }
  return outputs;
}

absl::StatusOr<OperationPtr> ParseAveragePool(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(WindowAttributes window, ParseWindow(context.attributes));
  return std::make_shared<Pool>(std::move(window), Reducer::kMean,
                                Pool::Options{context.attributes.Flag("count_include_pad")});
}

class GlobalPool final : public Reduction {
 public:
  explicit GlobalPool(Reducer reducer)
      : Reduction(reducer == Reducer::kMax ? AggregateStep::Kind::kMax : AggregateStep::Kind::kMean,
                  /*keep_axes=*/true) {}

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_RETURN_IF_ERROR(CheckHasPixels(std::span(inputs[0].shape).subspan(2)));
    return Reduction::Infer(inputs);
  }
};

template <Reducer kReducer>
absl::StatusOr<Values> ExpandGlobalPool(ParseContext& context) {
  const Operand input = context.OperandOf(context.input());
  FENC_RETURN_IF_ERROR(CheckType(kReducer, input));
  if (input.rank() < 3) return Invalid("expected rank 3 or more, got ", ToString(input));
  std::vector<int64_t> axes(input.rank() - 2);
  std::iota(axes.begin(), axes.end(), 2);
  return Values{context.Emit(std::make_shared<GlobalPool>(kReducer),
                             {context.input(), context.Constant(Literal::List(axes))})};
}

}  // namespace

std::span<const OperatorInfo> PoolingOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "AveragePool", .parse = ParseAveragePool, .layout = Layout::kImage},
      {.op_type = "GlobalAveragePool",
       .expand = ExpandGlobalPool<Reducer::kMean>,
       .layout = Layout::kImage},
      {.op_type = "GlobalMaxPool",
       .expand = ExpandGlobalPool<Reducer::kMax>,
       .layout = Layout::kImage},
      {.op_type = "MaxPool", .expand = ExpandMaxPool, .layout = Layout::kImage, .max_outputs = 2},
  };
  return kOperators;
}

}  // namespace fenc
