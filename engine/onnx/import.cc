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
#include "engine/onnx/parse_model.h"
#include "engine/onnx/tensor_import.h"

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

absl::StatusOr<TensorType> ImportType(const onnx::ValueInfoProto& value) {
  if (!value.type().has_tensor_type()) return Unsupported("only tensors are supported");
  const onnx::TypeProto::Tensor& proto = value.type().tensor_type();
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

class Importer {
 public:
  Importer(ParsedModel& model, std::filesystem::path folder, ModelFiles& files)
      : model_(model), folder_(std::move(folder)), files_(files) {}

  absl::StatusOr<Graph> Take() {
    for (const auto& opset : model_.proto.opset_import()) {
      int64_t& version = opsets_[DomainName(opset.domain())];
      version = std::max<int64_t>(version, opset.version());
    }
    onnx::GraphProto& proto = *model_.proto.mutable_graph();
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      absl::StatusOr<Literal> tensor = ImportTensor(initializer);
      if (!tensor.ok()) return Annotate(tensor.status(), "initializer ", Quote(initializer.name()));
      graph_.constants[initializer.name()] = *std::move(tensor);
    }
    FENC_RETURN_IF_ERROR(ImportInputsAndOutputs(proto));
    for (onnx::NodeProto& node : *proto.mutable_node()) FENC_RETURN_IF_ERROR(TakeNode(node));
    for (const auto& entry : model_.proto.metadata_props()) {
      const auto names = nlohmann::json::parse(entry.value(), nullptr, /*allow_exceptions=*/false);
      if (!names.is_array() || !std::ranges::all_of(names, &nlohmann::json::is_string))
        return Invalid("the metadata ", Quote(entry.key()), " is not a JSON list of names");
      graph_.column_names[entry.key().substr(kColumnNamesKey.size())] = names;
    }
    return std::move(graph_);
  }

 private:
  absl::Status ImportInputsAndOutputs(const onnx::GraphProto& proto) {
    for (const onnx::ValueInfoProto& input : proto.input()) {
      // Old exporters list their initializers as inputs too.
      if (graph_.constants.contains(input.name())) continue;
      FENC_RETURN_IF_ERROR(CheckName("input", input.name()));
      absl::StatusOr<TensorType> type = ImportType(input);
      if (!type.ok()) return Annotate(type.status(), "input ", Quote(input.name()));
      graph_.inputs.push_back({input.name(), *std::move(type)});
    }
    for (const onnx::ValueInfoProto& output : proto.output()) {
      FENC_RETURN_IF_ERROR(CheckName("output", output.name()));
      const absl::StatusOr<TensorType> type = ImportType(output);
      graph_.outputs.push_back({output.name(), type.ok() ? std::optional(*type) : std::nullopt});
    }
    return absl::OkStatus();
  }

  absl::Status TakeNode(onnx::NodeProto& proto) {
    Node node{.name = UniqueName(proto),
              .domain = DomainName(proto.domain()),
              .op_type = proto.op_type(),
              .inputs = {proto.input().begin(), proto.input().end()},
              .outputs = {proto.output().begin(), proto.output().end()}};
    FENC_RETURN_IF_ERROR(CheckName("node", node.name));
    if (!opsets_.contains(node.domain)) {
      return Invalid("node ", Quote(node.name), " is of the domain ", Quote(node.domain),
                     ", which the model does not import; the file may be truncated");
    }
    node.opset = opsets_[node.domain];
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      if (!node.attributes.try_emplace(attribute.name(), TakeAttribute(attribute)).second) {
        return Invalid("node ", Quote(node.name), " has the attribute ", Quote(attribute.name()),
                       " twice");
      }
    }
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  std::string UniqueName(const onnx::NodeProto& proto) {
    const std::string place = absl::StrCat("_", graph_.nodes.size());
    std::string name = proto.name().empty() ? proto.op_type() + place : proto.name();
    while (!node_names_.insert(name).second) name += place;
    return name;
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
      case onnx::AttributeProto::STRINGS:
        return model_.lists.at(&proto);
      case onnx::AttributeProto::TENSOR: {
        absl::StatusOr<Literal> tensor = ImportTensor(*proto.mutable_t());
        return tensor.ok() ? Attribute(*std::move(tensor)) : Attribute(tensor.status());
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
  std::map<std::string, int64_t> opsets_;
  std::set<std::string> node_names_;
  Graph graph_;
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
