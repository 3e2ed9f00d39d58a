#include "engine/delegate/write_model.h"

#include <algorithm>
#include <map>

#include <onnx/onnx_pb.h>

#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"

namespace fenc {
namespace {

using onnx::AttributeProto;

void Write(const TensorType& type, onnx::ValueInfoProto& proto) {
  onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(OnnxCodeOf(type.dtype));
  if (type.any_rank) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t size : type.shape) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (size != kFreeDim) dim.set_dim_value(size);
  }
}

void Write(const Literal& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(OnnxCodeOf(tensor.type.dtype));
  proto.mutable_dims()->Add(tensor.type.shape.begin(), tensor.type.shape.end());
  if (tensor.type.dtype != DataType::kBytes)
    return proto.set_raw_data(std::string_view(tensor.data.data<char>(), tensor.data.size()));
  for (const Text text : tensor.values<Text>()) proto.add_string_data(ViewOf(text));
}

void Write(const Literal& tensor, AttributeProto& proto) {
  if (!tensor.is_list) {
    proto.set_type(AttributeProto::TENSOR);
    Write(tensor, *proto.mutable_t());
  } else if (tensor.type.dtype == DataType::kBytes) {
    proto.set_type(AttributeProto::STRINGS);
    for (const Text text : tensor.values<Text>()) proto.add_strings(ViewOf(text));
  } else if (tensor.type.dtype == DataType::kFp32) {
    proto.set_type(AttributeProto::FLOATS);
    proto.mutable_floats()->Add(tensor.values<float>().begin(), tensor.values<float>().end());
  } else {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(tensor.values<int64_t>().begin(), tensor.values<int64_t>().end());
  }
}

class Writer {
 public:
  absl::StatusOr<std::string> WriteModel(const Graph& graph) {
    constexpr int kIrVersion = 10;
    onnx::ModelProto model;
    model.set_ir_version(kIrVersion);
    FENC_RETURN_IF_ERROR(WriteGraph(graph, *model.mutable_graph()));
    for (const auto& [domain, version] : opsets_) {
      onnx::OperatorSetIdProto& opset = *model.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    if (model.ByteSizeLong() > INT32_MAX) return Unsupported("those nodes have over 2 GiB of data");
    return model.SerializeAsString();
  }

 private:
  absl::Status WriteGraph(const Graph& graph, onnx::GraphProto& proto) {
    proto.set_name("part");
    for (const GraphInput& input : graph.inputs) {
      onnx::ValueInfoProto& port = *proto.add_input();
      port.set_name(input.name);
      if (input.is_typed) Write(input.type, port);
    }
    for (const GraphOutput& output : graph.outputs) {
      onnx::ValueInfoProto& port = *proto.add_output();
      port.set_name(output.name);
      if (output.declared_type) Write(*output.declared_type, port);
    }
    for (const auto& [name, tensor] : graph.constants) {
      onnx::TensorProto& initializer = *proto.add_initializer();
      initializer.set_name(name);
      Write(tensor, initializer);
    }
    for (const Node& node : graph.nodes) FENC_RETURN_IF_ERROR(WriteNode(node, *proto.add_node()));
    return absl::OkStatus();
  }

  absl::Status WriteNode(const Node& node, onnx::NodeProto& proto) {
    proto.set_name(node.name);
    proto.set_op_type(node.op_type);
    proto.set_domain(node.domain == "ai.onnx" ? "" : node.domain);
    int64_t& opset = opsets_[proto.domain()];
    opset = std::max(opset, node.opset);
    proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
    proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
    for (const auto& [name, value] : node.attributes) {
      AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(name);
      if (const absl::Status written = WriteAttribute(value, attribute); !written.ok())
        return Annotate(written, "node ", Quote(node.name), ": attribute ", Quote(name));
    }
    return absl::OkStatus();
  }

  absl::Status WriteAttribute(const Attribute& value, AttributeProto& proto) {
    if (const auto* unreadable = std::get_if<absl::Status>(&value)) return *unreadable;
    if (const auto* graph = std::get_if<Subgraph>(&value)) {
      proto.set_type(AttributeProto::GRAPH);
      return WriteGraph(**graph, *proto.mutable_g());
    }
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      proto.set_type(AttributeProto::INT);
      proto.set_i(*integer);
    } else if (const auto* real = std::get_if<float>(&value)) {
      proto.set_type(AttributeProto::FLOAT);
      proto.set_f(*real);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      proto.set_type(AttributeProto::STRING);
      proto.set_s(*text);
    } else {
      Write(std::get<Literal>(value), proto);
    }
    return absl::OkStatus();
  }

  std::map<std::string, int64_t> opsets_;
};

}  // namespace

absl::StatusOr<std::string> WriteModel(const Graph& graph) { return Writer().WriteModel(graph); }

}  // namespace fenc
