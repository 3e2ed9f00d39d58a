#include "engine/onnx/import.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>
#include <onnx/onnx_pb.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/choose_outputs.h"
#include "engine/graph/embedding_bag.h"
#include "engine/graph/feature_hasher.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/multi_hot.h"
#include "engine/graph/sequences.h"
#include "engine/graph/sort_nodes.h"
#include "engine/onnx/parse_model.h"
#include "engine/onnx/tensor_import.h"
#include "kernels/core/text_ref.h"
#include "kernels/core/word.h"

namespace fenc {
namespace {

// Protobuf's own limit. Larger models keep their tables as external data.
constexpr int64_t kMaxModelBytes = INT32_MAX;

absl::Status Parse(const HostBuffer& bytes, const std::string& name, const ModelFiles::Admit& admit,
                   ParsedModel& model) {
  if (bytes.size() == 0) return Invalid(name, " is empty");
  if (absl::Status status = ParseModel(bytes, model, admit); !absl::IsDataLoss(status))
    return status;
  if (std::string_view(bytes.data<char>(), bytes.size()).starts_with("version https://git-lfs")) {
    return Invalid(name, " is a Git LFS pointer, not the model; run \"git lfs pull\"");
  }
  return Invalid(name, " cannot be parsed: it is truncated, corrupt or not an ONNX model");
}

std::string DomainName(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

absl::StatusOr<TensorType> ImportType(const onnx::TypeProto& given) {
  if (!given.has_tensor_type())
    return Unsupported("only tensors, and sequences of images, are supported");
  const onnx::TypeProto::Tensor& proto = given.tensor_type();
  TensorType type{.any_rank = !proto.has_shape()};
  FENC_ASSIGN_OR_RETURN(type.dtype, DataTypeOfOnnxCode(proto.elem_type()));
  for (const auto& dim : proto.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    type.shape.push_back(fixed ? dim.dim_value() : kFreeDim);
  }
  FENC_RETURN_IF_ERROR(CheckSize(type));
  return type;
}

// Names of nodes, inputs and outputs go into replies and metric labels.
absl::Status CheckName(const char* what, const std::string& name) {
  if (!name.empty() && IsUtf8(name)) return absl::OkStatus();
  return Invalid("the ", what, " name ", Quote(name), " is empty or not UTF-8");
}

absl::StatusOr<GraphInput> ImportInput(const onnx::ValueInfoProto& proto) {
  const bool is_sequence = proto.type().has_sequence_type();
  FENC_ASSIGN_OR_RETURN(
      const TensorType type,
      ImportType(is_sequence ? proto.type().sequence_type().elem_type() : proto.type()));
  const int64_t channels = type.rank() == 3 ? type.shape[2] : 0;
  const bool holds_images =
      type.dtype == DataType::kUint8 &&
      (type.any_rank || type.rank() == 1 || channels == 1 || channels == 3 || channels == kFreeDim);
  if (!is_sequence || holds_images) return GraphInput{proto.name(), type, is_sequence};
  return Unsupported(
      "it is a sequence of ", ToString(type),
      "; a sequence must hold files, as UINT8 [-1], or images, as UINT8 [-1, -1, 3]");
}

// A subgraph's types follow from what it is given, and only ONNX Runtime reads those declared.
GraphInput ImportInnerInput(const onnx::ValueInfoProto& proto) {
  const absl::StatusOr<TensorType> type = ImportType(proto.type());
  return {.name = proto.name(), .type = type.value_or(TensorType{}), .is_typed = type.ok()};
}

absl::Status ImportMetadata(const std::string& key, const std::string& value, Graph& graph) {
  if (key == kSelfTestKey) graph.self_test = value;
  if (key == kFoldedUpdatesKey) graph.folded_updates = value;
  if (key.starts_with(kColumnNamesKey)) {
    const auto names = nlohmann::json::parse(value, nullptr, /*allow_exceptions=*/false);
    if (!names.is_array() || !std::ranges::all_of(names, &nlohmann::json::is_string))
      return Invalid("the metadata ", Quote(key), " is not a JSON list of names");
    graph.column_names[key.substr(kColumnNamesKey.size())] = names;
  }
  if (constexpr std::string_view kNullKey = "fenc.null."; key.starts_with(kNullKey)) {
    const auto given = nlohmann::json::parse(value, nullptr, /*allow_exceptions=*/false);
    auto& stand_in = graph.nulls[key.substr(kNullKey.size())];
    if (given.is_string()) {
      stand_in = given.get<std::string>();
    } else if (given.is_number_integer()) {
      stand_in = given.get<int64_t>();
    } else {
      return Invalid("the metadata ", Quote(key), " is not a JSON string or integer");
    }
  }
  for (const auto& [name, option, choices] : kImageSettings) {
    if (key.substr(kMetadataPrefix.size()) != name) continue;
    if (std::ranges::count(choices, value) == 0) {
      return Invalid("the metadata ", Quote(key), " is ", Quote(value), "; expected ", choices[0],
                     " or ", choices[1]);
    }
    graph.image_settings.*option = value == choices[1];
  }
  return absl::OkStatus();
}

absl::Status NameColumnsByLabels(const Node& node, Graph& graph) {
  if (node.op_type != "ZipMap" || node.outputs.size() != 1) return absl::OkStatus();
  for (const auto& [key, attribute] : node.attributes) {
    const auto* labels = std::get_if<Literal>(&attribute);
    if (labels == nullptr || graph.column_names.contains(node.outputs[0])) continue;
    for (const Word label : labels->Words()) {
      const std::string name = labels->type.dtype == DataType::kBytes
                                   ? std::string(ViewOf(TextOfWord(label)))
                                   : absl::StrCat(label);
      if (!IsUtf8(name)) return Invalid("the class label ", Quote(name), " is not UTF-8");
      graph.column_names[node.outputs[0]].push_back(name);
    }
  }
  return absl::OkStatus();
}

void Simplify(Graph& graph) {
  // What only the replaced nodes read goes with them, or it would be handed to ONNX Runtime.
  const bool multi_hots = SimplifyMultiHot(graph);
  const bool hashers = SimplifyFeatureHashers(graph);
  if (SimplifyEmbeddingBags(graph) || hashers || multi_hots) DropUnneeded(graph);
}

using Opsets = std::map<std::string, int64_t>;

template <typename Proto>
Opsets OpsetsOf(const Proto& owner) {
  Opsets opsets;
  for (const auto& opset : owner.opset_import()) {
    int64_t& version = opsets[DomainName(opset.domain())];
    version = std::max<int64_t>(version, opset.version());
  }
  return opsets;
}

class Importer {
  using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

 public:
  Importer(ParsedModel& model, std::filesystem::path folder, ModelFiles& files)
      : model_(model), folder_(std::move(folder)), files_(files) {}

  absl::StatusOr<Graph> Take() {
    FENC_ASSIGN_OR_RETURN(Graph graph, TakeGraph(*model_.proto.mutable_graph(), /*is_main=*/true));
    for (const auto& entry : model_.proto.metadata_props())
      FENC_RETURN_IF_ERROR(ImportMetadata(entry.key(), entry.value(), graph));
    LocalFunctions functions;
    for (onnx::FunctionProto& proto : *model_.proto.mutable_functions()) {
      // Exporters add functions for ONNX's newer operators. fenc's own, or its refusal, is right.
      if (DomainName(proto.domain()) == "ai.onnx" || proto.domain() == "ai.onnx.ml") continue;
      LocalFunction& function = functions[{proto.domain(), proto.name(), proto.overload()}];
      FENC_RETURN_IF_ERROR(
          Annotate(TakeFunction(proto, function), "function ", Quote(proto.name())));
    }
    FENC_RETURN_IF_ERROR(InlineFunctions(functions, graph));
    FENC_RETURN_IF_ERROR(FoldSequences(graph));
    Simplify(graph);
    for (const Node& node : graph.nodes) FENC_RETURN_IF_ERROR(NameColumnsByLabels(node, graph));
    return graph;
  }

 private:
  absl::StatusOr<Graph> TakeGraph(onnx::GraphProto& proto, bool is_main) {
    Graph graph;
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      absl::StatusOr<Literal> tensor = ImportTensor(initializer);
      if (!tensor.ok()) return Annotate(tensor.status(), "initializer ", Quote(initializer.name()));
      graph.constants[initializer.name()] = *std::move(tensor);
    }
    for (const onnx::ValueInfoProto& given : proto.input()) {
      if (graph.constants.contains(given.name())) {
        if (is_main) AddDefault(given, graph);
        continue;
      }
      FENC_RETURN_IF_ERROR(CheckName("input", given.name()));
      absl::StatusOr<GraphInput> input = is_main ? ImportInput(given) : ImportInnerInput(given);
      if (!input.ok()) return Annotate(input.status(), "input ", Quote(given.name()));
      graph.inputs.push_back(*std::move(input));
    }
    for (const onnx::ValueInfoProto& output : proto.output()) {
      FENC_RETURN_IF_ERROR(CheckName("output", output.name()));
      const absl::StatusOr<TensorType> type = ImportType(output.type());
      graph.outputs.push_back({output.name(), type.ok() ? std::optional(*type) : std::nullopt});
    }
    FENC_RETURN_IF_ERROR(TakeNodes(*proto.mutable_node(), graph.nodes, is_main));
    return graph;
  }

  // Before version 4, every initializer had to be listed as an input too.
  void AddDefault(const onnx::ValueInfoProto& given, Graph& graph) const {
    constexpr int kFirstWithDefaults = 4;
    const absl::StatusOr<TensorType> type = ImportType(given.type());
    if (model_.proto.ir_version() >= kFirstWithDefaults && type.ok() && IsUtf8(given.name()) &&
        Matches(*type, graph.constants.at(given.name()).type))
      graph.defaults.push_back({given.name(), *type});
  }

  absl::Status TakeFunction(onnx::FunctionProto& proto, LocalFunction& function) {
    function = {{proto.input().begin(), proto.input().end()},
                {proto.output().begin(), proto.output().end()}};
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute_proto())
      function.defaults[attribute.name()] = TakeAttribute(attribute);
    function_opsets_ = OpsetsOf(proto);
    return TakeNodes(*proto.mutable_node(), function.nodes, /*is_main=*/false);
  }

  absl::Status TakeNodes(NodeProtos& protos, std::vector<Node>& nodes, bool is_main) {
    std::set<std::string> names;
    for (onnx::NodeProto& proto : protos) {
      const std::string place = absl::StrCat("_", nodes.size());
      std::string name = proto.name().empty() ? proto.op_type() + place : proto.name();
      while (!names.insert(name).second) name += place;
      FENC_ASSIGN_OR_RETURN(nodes.emplace_back(), TakeNode(proto, std::move(name)));
      if (is_main) nodes.back().place_in_file = static_cast<int>(nodes.size() - 1);
    }
    SortNodes(nodes);
    return absl::OkStatus();
  }

  absl::StatusOr<Node> TakeNode(onnx::NodeProto& proto, std::string name) {
    Node node{.name = std::move(name),
              .domain = DomainName(proto.domain()),
              .op_type = proto.op_type(),
              .inputs = {proto.input().begin(), proto.input().end()},
              .outputs = {proto.output().begin(), proto.output().end()},
              .overload = proto.overload()};
    FENC_RETURN_IF_ERROR(CheckName("node", node.name));
    const Opsets& opsets = function_opsets_.contains(node.domain) ? function_opsets_ : opsets_;
    if (!opsets.contains(node.domain)) {
      return Invalid("node ", Quote(node.name), " is of the domain ", Quote(node.domain),
                     ", which the model does not import; the file may be truncated");
    }
    node.opset = opsets.at(node.domain);
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      if (!attribute.ref_attr_name().empty()) {
        node.references[attribute.name()] = attribute.ref_attr_name();
      } else if (!node.attributes.try_emplace(attribute.name(), TakeAttribute(attribute)).second) {
        return Invalid("node ", Quote(node.name), " has the attribute ", Quote(attribute.name()),
                       " twice");
      }
    }
    return node;
  }

  absl::StatusOr<Literal> ImportTensor(onnx::TensorProto& proto) {
    if (proto.data_type() != onnx::TensorProto::STRING) return TakeTensor(proto, folder_, files_);
    const Literal& strings = model_.lists.at(&proto);
    const TensorType type{DataType::kBytes, {proto.dims().begin(), proto.dims().end()}};
    FENC_RETURN_IF_ERROR(ByteSize(type).status());
    if (Product(type.shape) == strings.size()) return Literal{type, strings.data};
    return Invalid(ToString(type), " needs ", Product(type.shape), " strings, but has ",
                   strings.size());
  }

  Attribute TakeAttribute(onnx::AttributeProto& proto) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return proto.i();
      case onnx::AttributeProto::FLOAT:
        return proto.f();
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
      case onnx::AttributeProto::FLOATS:
      case onnx::AttributeProto::STRINGS: {
        Literal list = model_.lists.at(&proto);
        list.is_list = true;
        return list;
      }
      case onnx::AttributeProto::TENSOR: {
        absl::StatusOr<Literal> tensor = ImportTensor(*proto.mutable_t());
        return tensor.ok() ? Attribute(*std::move(tensor)) : Attribute(tensor.status());
      }
      case onnx::AttributeProto::GRAPH: {
        absl::StatusOr<Graph> graph = TakeGraph(*proto.mutable_g(), /*is_main=*/false);
        if (!graph.ok()) return graph.status();
        return std::make_shared<const Graph>(*std::move(graph));
      }
      default:
        return Unsupported("attributes of the type ",
                           onnx::AttributeProto::AttributeType_Name(proto.type()),
                           " are not supported");
    }
  }

  ParsedModel& model_;
  std::filesystem::path folder_;
  ModelFiles& files_;
  const Opsets opsets_ = OpsetsOf(model_.proto);
  Opsets function_opsets_;  // Of the function that is being read.
};

}  // namespace

absl::StatusOr<Graph> ImportOnnx(const std::filesystem::path& file, ModelFiles& files,
                                 const ModelFiles::Admit& admit) {
  ParsedModel model;
  {
    // The file's bytes are freed before any external data is read.
    FENC_ASSIGN_OR_RETURN(const HostBuffer bytes, files.ReadWhole(file, kMaxModelBytes));
    FENC_RETURN_IF_ERROR(Parse(bytes, Quote(file.filename().string()), admit, model));
  }
  return Importer(model, file.has_parent_path() ? file.parent_path() : ".", files).Take();
}

absl::StatusOr<Graph> ImportOnnxBytes(std::string_view onnx) {
  if (std::ssize(onnx) > kMaxModelBytes)
    return Invalid("the model has ", onnx.size(), " bytes; the limit is ", kMaxModelBytes);
  ParsedModel model;
  // A copy, as the graph's tensors may point into it.
  const HostBuffer bytes = HostBuffer::Of(std::vector(onnx.begin(), onnx.end()));
  FENC_RETURN_IF_ERROR(Parse(bytes, "the model", nullptr, model));
  ModelFiles none;
  return Importer(model, /*folder=*/{}, none).Take();
}

}  // namespace fenc
