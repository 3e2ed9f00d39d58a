#include "engine/delegate/mend_nodes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "base/quote.h"
#include "base/status.h"
#include "engine/delegate/guards.h"

namespace fenc {
namespace {

// For the nodes that are added. A model's own opset is used if it is newer.
constexpr int64_t kOpset = 9;

template <typename T>
const T* Find(const Node& node, const char* attribute) {
  const auto found = node.attributes.find(attribute);
  return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

// The inputs that end the process, or hold it for ever, if they are empty. These were found by
// emptying each axis of each input in ONNX's node tests.
std::vector<size_t> InputsThatNeedElements(const Node& node) {
  static const auto& inputs = *new std::map<std::string, std::vector<size_t>>{
      {"AffineGrid", {0}},
      {"Attention", {0, 1, 2}},
      {"Col2Im", {0, 1, 2}},
      {"Conv", {1}},
      {"DFT", {0}},
      {"GRU", {0, 1, 2}},
      {"GatherND", {0}},
      {"LSTM", {0, 1, 2}},
      {"InstanceNormalization", {0}},
      {"MatMul", {1}},
      {"OneHot", {0}},
      {"QLinearConv", {0}},
      {"RNN", {0, 1, 2}},
      {"STFT", {0, 2}},
      {"TopK", {0}},
      {"GridSample", {0}},
      {"LRN", {0}},
  };
  if (node.op_type == "Unique" && node.attributes.contains("axis")) return {0};
  if (node.op_type == "Einsum") {
    std::vector<size_t> all(node.inputs.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const auto found = inputs.find(node.op_type);
  return found != inputs.end() ? found->second : std::vector<size_t>();
}

// Refuses a pool whose windows ONNX Runtime would place or count otherwise than the standard does.
absl::Status CheckWindows(const Node& node) {
  const auto list = [&](const char* name) {
    const auto* integers = Find<Literal>(node, name);
    return integers != nullptr ? integers->Words() : std::vector<int64_t>();
  };
  const auto is_set = [&](const char* name) {
    const auto* flag = Find<int64_t>(node, name);
    return flag != nullptr && *flag != 0;
  };
  const auto* auto_pad = Find<std::string>(node, "auto_pad");
  const bool pads_itself = auto_pad != nullptr && auto_pad->starts_with("SAME");
  if (pads_itself && std::ranges::any_of(list("dilations"), [](int64_t gap) { return gap != 1; })) {
    return Unsupported(
        "with auto_pad and dilations, its padding would be other than the standard's");
  }
  if (!is_set("ceil_mode")) return absl::OkStatus();
  // They differ on a window that starts past the input, and on what an overhanging one counts.
  const std::vector<int64_t> kernel = list("kernel_shape");
  std::vector<int64_t> strides = list("strides");
  std::vector<int64_t> pads = list("pads");
  strides.resize(kernel.size(), 1);
  pads.resize(2 * kernel.size());
  bool differs = pads_itself || is_set("count_include_pad");
  for (size_t i = 0; i < kernel.size(); ++i) {
    differs |= static_cast<double>(pads[kernel.size() + i]) + static_cast<double>(strides[i]) >
               static_cast<double>(kernel[i]);
  }
  if (!differs) return absl::OkStatus();
  return Unsupported("with ceil_mode, its last windows would be other than the standard's");
}

class Mender {
 public:
  explicit Mender(const TableOptions& tables)
      : sets_tables_(tables.duplicates != TableOptions::Duplicates::kFirst ||
                     tables.unknown_fails) {}

  absl::Status MendGraph(Graph& graph) {
    for (const auto& [name, constant] : graph.constants) constants_[name] = constant;
    for (Node& node : std::exchange(graph.nodes, {})) {
      for (auto& [name, attribute] : node.attributes) {
        auto* subgraph = std::get_if<Subgraph>(&attribute);
        if (subgraph == nullptr) continue;
        Graph body = **subgraph;
        FENC_RETURN_IF_ERROR(MendGraph(body));
        if (node.op_type == "Loop" && !body.outputs.empty()) MeterTurns(node, body);
        *subgraph = std::make_shared<const Graph>(std::move(body));
      }
      const std::string label = absl::StrCat("node ", Quote(node.name), " (", node.op_type, ")");
      FENC_RETURN_IF_ERROR(Annotate(node.inputs.empty() || node.outputs.empty()
                                        ? Keep(std::move(node), graph)
                                        : Mend(std::move(node), graph),
                                    label));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status Keep(Node node, Graph& graph) {
    graph.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status Mend(Node node, Graph& graph) {
    const std::string& type = node.op_type;
    const bool is_ml = node.domain == "ai.onnx.ml";
    if (is_ml && sets_tables_ &&
        (type == "LabelEncoder" || type == "CategoryMapper" || type == "OneHotEncoder"))
      return Unsupported("unknown_keys and duplicate_keys would not apply to it there");
    if (is_ml && type == "LabelEncoder") return FindNanKey(std::move(node), graph);
    if (is_ml && type == "Normalizer") return NormaliseMagnitudes(std::move(node), graph);
    if (is_ml && type == "LinearClassifier") FENC_RETURN_IF_ERROR(ScoreBothClasses(node));
    if (is_ml && type == "ZipMap")
      return Keep(IdentityNode(node.name, node.inputs[0], node.outputs[0]), graph);
    if (node.domain != "ai.onnx") return Keep(std::move(node), graph);
    if (type.ends_with("Pool")) FENC_RETURN_IF_ERROR(CheckWindows(node));
    GuardInputs(node, graph);
    if (type == "MaxPool") return MendMaxima(std::move(node), graph);
    if (type == "Resize" || type == "Upsample") return RoundResized(std::move(node), graph);
    // The default, en_US, is often not installed. Only the Turkic locales change cases otherwise.
    if (type == "StringNormalizer") {
      const auto* locale = Find<std::string>(node, "locale");
      if (locale == nullptr || !(locale->starts_with("tr") || locale->starts_with("az")))
        node.attributes["locale"] = std::string("C.UTF-8");
    }
    return Keep(std::move(node), graph);
  }

  // Has each turn allocate something, which is when a run can be stopped. If the Loop keeps a value
  // from each turn, which may be one that took no allocation, it now keeps one that did, too.
  void MeterTurns(Node& loop, Graph& body) {
    const std::string goes_on = body.outputs[0].name;
    body.outputs[0].name = Add(body, "And", {goes_on, goes_on});
    if (body.outputs.size() < body.inputs.size()) return;
    body.outputs.push_back({Add(body, "Not", {goes_on})});
    loop.outputs.push_back(NewName());
  }

  void GuardInputs(Node& node, Graph& graph) {
    const std::string& type = node.op_type;
    const auto has = [&](size_t i) { return i < node.inputs.size() && !node.inputs[i].empty(); };
    const auto guard = [&](const char* name, const std::string& first, size_t i) {
      node.inputs[i] = AddGuard(graph, name, node, {first, node.inputs[i]});
    };
    for (const size_t i : InputsThatNeedElements(node)) {
      if (!has(i)) continue;
      const auto constant = constants_.find(node.inputs[i]);
      if (constant == constants_.end() || constant->second.size() == 0)
        guard(guards::kCheckNotEmpty, node.inputs[i], i);
    }
    for (const size_t i : {size_t{1}, type == "STFT" ? size_t{3} : size_t{2}}) {
      if ((type == "STFT" || type == "Col2Im") && has(i))
        guard(guards::kCheckPositive, node.inputs[i], i);
    }
    if (type == "DFT" && has(2))
      guard(guards::kCheckSignalAxis, Add(graph, "Shape", {node.inputs[0]}), 2);
    if (!has(1)) return;
    if ((type == "Div" || type == "Mod") && MayTrap(node.inputs[1]))
      guard(guards::kCheckDivisor, node.inputs[0], 1);
    if (type == "StringConcat") guard(guards::kCheckJoinedText, node.inputs[0], 1);
    if (type == "MaxUnpool") {
      // A guard hides a shape, and ONNX's inference crashes if it knows only the first input's.
      guard(guards::kCheckNotEmpty, node.inputs[0], 0);
      // The same node with indices of 0 tells the size of the output.
      Node trial = node;
      trial.inputs[1] = Add(graph, "Sub", {node.inputs[1], node.inputs[1]});
      trial.outputs = {trial.name = NewName()};
      graph.nodes.push_back(trial);
      guard(guards::kCheckIndices, Add(graph, "Size", trial.outputs), 1);
    }
  }

  // Keeps the node with a new name for its first output. Gives the old name, for a node that
  // corrects the result to take over.
  std::string KeepRenamed(Node& node, Graph& graph) {
    std::string output = std::exchange(node.outputs[0], NewName());
    graph.nodes.push_back(node);
    return output;
  }

  absl::Status MendMaxima(Node node, Graph& graph) {
    const std::string output = KeepRenamed(node, graph);
    AddGuard(graph, guards::kMendMaxima, node, {node.inputs[0], node.outputs[0]}, output);
    return absl::OkStatus();
  }

  // Without antialiasing, ONNX Runtime truncates an interpolated integer.
  absl::Status RoundResized(Node node, Graph& graph) {
    const auto* mode = Find<std::string>(node, "mode");
    const auto* antialias = Find<int64_t>(node, "antialias");
    if (mode == nullptr || *mode == "nearest" || (antialias != nullptr && *antialias != 0))
      return Keep(std::move(node), graph);
    const std::string input = std::exchange(node.inputs[0], AddCastToFloat(graph, node.inputs[0]));
    const std::string output = KeepRenamed(node, graph);
    AddGuard(graph, guards::kRoundLike, node, {node.outputs[0], input}, output);
    return absl::OkStatus();
  }

  // With one score for two classes, ONNX Runtime leaves out the transform. The first class's score
  // is the second's, negated.
  static absl::Status ScoreBothClasses(Node& node) {
    const auto* transform = Find<std::string>(node, "post_transform");
    const auto* intercepts = Find<Literal>(node, "intercepts");
    const auto* labels = Find<Literal>(node, "classlabels_strings");
    if (labels == nullptr) labels = Find<Literal>(node, "classlabels_ints");
    if (transform == nullptr || *transform == "NONE" || labels == nullptr || labels->size() != 2 ||
        intercepts == nullptr || intercepts->size() != 1)
      return absl::OkStatus();
    if (*transform != "LOGISTIC") {
      return Unsupported("with one score for two classes, its ", Quote(*transform),
                         " is undefined");
    }
    for (const char* name : {"coefficients", "intercepts"}) {
      const auto* given = Find<Literal>(node, name);
      if (given == nullptr || given->type.dtype != DataType::kFp32) continue;
      std::vector<float> both;
      for (const float sign : {-1.0F, 1.0F}) {
        for (const float value : given->values<float>()) both.push_back(sign * value);
      }
      const TensorType type{DataType::kFp32, {std::ssize(both)}};
      node.attributes[name] = Literal{type, HostBuffer::Of(std::move(both)), /*is_list=*/true};
    }
    return absl::OkStatus();
  }

  bool MayTrap(const std::string& divisor) const {
    const auto found = constants_.find(divisor);
    if (found == constants_.end()) return true;
    return IsInteger(found->second.type.dtype) &&
           std::ranges::any_of(found->second.Words(), [](int64_t x) { return x == 0 || x == -1; });
  }

  // In version 2, ONNX Runtime never matches a NaN key.
  absl::Status FindNanKey(Node node, Graph& graph) {
    const auto* keys = Find<Literal>(node, "keys_floats");
    if (keys == nullptr || keys->type.dtype != DataType::kFp32) return Keep(std::move(node), graph);
    const std::span<const float> floats = keys->values<float>();
    const int64_t nan =
        std::ranges::find_if(floats, [](float key) { return std::isnan(key); }) - floats.begin();
    for (const char* attribute : {"values_int64s", "values_floats", "values_strings"}) {
      const auto* values = Find<Literal>(node, attribute);
      if (values == nullptr || nan == keys->size() || nan >= values->size()) continue;
      const int size = SizeOf(values->type.dtype);
      const std::string value = NewName();
      graph.constants[value] = {{values->type.dtype}, values->data.Part(nan * size, size)};
      const std::string is_nan = Add(graph, "IsNaN", {node.inputs[0]});
      const std::string output = KeepRenamed(node, graph);
      Add(graph, "Where", {is_nan, value, node.outputs[0]}, output);
      return absl::OkStatus();
    }
    return Keep(std::move(node), graph);
  }

  // For the norm MAX, ONNX Runtime divides by the largest value, and not the largest magnitude.
  absl::Status NormaliseMagnitudes(Node node, Graph& graph) {
    const auto* norm = Find<std::string>(node, "norm");
    if (norm != nullptr && *norm != "MAX") return Keep(std::move(node), graph);
    const std::string x = AddCastToFloat(graph, node.inputs[0]);
    node.inputs[0] = Add(graph, "Abs", {x});
    const std::string output = KeepRenamed(node, graph);
    Add(graph, "Mul", {node.outputs[0], Add(graph, "Sign", {x})}, output);
    return absl::OkStatus();
  }

  std::string NewName() { return absl::StrCat("fenc/added_", ++names_); }

  // Gives the new node's output.
  std::string Add(Graph& graph, const char* op_type, std::vector<std::string> inputs,
                  const std::string& output = "") {
    const std::string name = NewName();
    graph.nodes.push_back(
        {name, "ai.onnx", op_type, kOpset, std::move(inputs), {output.empty() ? name : output}});
    return graph.nodes.back().outputs[0];
  }

  std::string AddCastToFloat(Graph& graph, const std::string& input) {
    std::string output = Add(graph, "Cast", {input});
    graph.nodes.back().attributes["to"] = int64_t{OnnxCodeOf(DataType::kFp32)};
    return output;
  }

  // Its name, which errors give, begins with that of the node that it guards.
  std::string AddGuard(Graph& graph, const char* guard, const Node& guarded,
                       std::vector<std::string> inputs, const std::string& output = "") {
    std::string made = Add(graph, guard, std::move(inputs), output);
    Node& node = graph.nodes.back();
    node.name = absl::StrCat(guarded.name, " (", guarded.op_type, "), check ", names_);
    node.domain = guards::kDomain;
    node.opset = 1;
    return made;
  }

  const bool sets_tables_;
  std::map<std::string, Literal> constants_;  // Names are unique across subgraphs.
  int64_t names_ = 0;
};

}  // namespace

absl::Status MendNodes(const TableOptions& tables, Graph& graph) {
  return Mender(tables).MendGraph(graph);
}

}  // namespace fenc
