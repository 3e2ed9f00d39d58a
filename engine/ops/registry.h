// The one list of operators, and what each family of them is given to parse a node.
#pragma once

#include <climits>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/ops/attributes.h"
#include "engine/ops/operation.h"

namespace fenc {

using ValueId = int;
using Values = std::vector<ValueId>;
inline constexpr ValueId kNoValue = -1;

// How the results for image files are joined. A decoder outside a sequence has just one file.
enum class Stacking : uint8_t { kOneFile, kNewAxis, kFirstAxis };

// One node of the model, and the plan that it is being added to. After an error Emit gives kNoValue
// and keeps the error, so that a chain of calls needs no checks.
class ParseContext {
 public:
  explicit ParseContext(const Node& parsed) : node(parsed), attributes(parsed) {}
  virtual ~ParseContext() = default;

  virtual ValueId Emit(OperationPtr operation, const Values& operands) = 0;
  // `fallback` is one element of the values' type. Equal tables are stored once.
  virtual ValueId EmitLookup(ValueId input, const Literal& keys, const Literal& values,
                             const Literal& fallback, bool unknown_fails) = 0;
  // It fills in the function's operand. Integers that were cast to text are hashed without that.
  virtual ValueId EmitHash(ValueId input, HashFunction function) = 0;
  // Runs `body` on each decoded file of the node's first input. Its other inputs are the node's.
  virtual ValueId EmitImageMap(Graph body, Stacking stacking) = 0;
  virtual ValueId Constant(const Literal& tensor) = 0;
  virtual Operand OperandOf(ValueId value) const = 0;
  virtual const ImageSettings& image_settings() const = 0;

  // kNoValue for an optional input that was left out.
  ValueId input(size_t i = 0) const { return i < inputs.size() ? inputs[i] : kNoValue; }
  DataType dtype() const { return OperandOf(input()).dtype; }

  // Older opsets give as an attribute what newer ones give as an input.
  ValueId InputOrInts(size_t i, const std::string& attribute) {
    const std::optional<std::vector<int64_t>> list = attributes.Ints(attribute);
    return list ? Constant(Literal::List(*list)) : input(i);
  }

  const Node& node;
  Attributes attributes;
  Values inputs;
};

// How an operator relates to the order of its input's axes.
enum class Layout {
  kFixed,
  kAny,              // The layout pass may give it channels-last data.
  kImage,            // Defined on NCHW, with a form for NHWC.
  kImageOfAnyOrder,  // For images, but its own inputs say which axes it changes.
};

struct OperatorInfo {
  bool takes_images() const { return layout != Layout::kFixed && layout != Layout::kAny; }

  static constexpr int kAny = INT_MAX;

  const char* domain = "ai.onnx";
  const char* op_type = nullptr;
  // One of these two: the node is one operation on its own inputs, or is spelled with others.
  absl::StatusOr<OperationPtr> (*parse)(ParseContext&) = nullptr;
  absl::StatusOr<Values> (*expand)(ParseContext&) = nullptr;
  Layout layout = Layout::kFixed;
  int inputs = 1;
  int optional_inputs = 0;
  int max_outputs = 1;
};

// Each family's file lists its own operators.
std::span<const OperatorInfo> ArithmeticOperators();
std::span<const OperatorInfo> BagOperators();
std::span<const OperatorInfo> BinningOperators();
std::span<const OperatorInfo> BlockShuffleOperators();
std::span<const OperatorInfo> ConvolutionOperators();
std::span<const OperatorInfo> DecoderOperators();
std::span<const OperatorInfo> EncoderOperators();
std::span<const OperatorInfo> GatherOperators();
std::span<const OperatorInfo> GeneratorOperators();
std::span<const OperatorInfo> GridSampleOperators();
std::span<const OperatorInfo> HashingOperators();
std::span<const OperatorInfo> LinearOperators();
std::span<const OperatorInfo> ListOperators();
std::span<const OperatorInfo> MovementOperators();
std::span<const OperatorInfo> NormalisationOperators();
std::span<const OperatorInfo> PadOperators();
std::span<const OperatorInfo> PoolingOperators();
std::span<const OperatorInfo> ReductionOperators();
std::span<const OperatorInfo> RepetitionOperators();
std::span<const OperatorInfo> ResizeOperators();
std::span<const OperatorInfo> ScalerOperators();
std::span<const OperatorInfo> SlicingOperators();
std::span<const OperatorInfo> ViewOperators();

std::vector<const OperatorInfo*> AllOperators();

// ONNX Runtime's domain for image operators whose input and outputs are channels-last already.
inline constexpr char kChannelsLastDomain[] = "com.ms.internal.nhwc";

// Null if fenc has no such operator.
const OperatorInfo* FindOperator(const std::string& domain, const std::string& op_type);

// The whole list, as a Markdown table.
std::string DescribeOperators();

}  // namespace fenc
