#include "client/table/onnx_model.h"

#include <limits>
#include <utility>

#include <absl/strings/str_cat.h>
#include <onnx/onnx_pb.h>

#include "base/status.h"

namespace fenc::client {
namespace {

constexpr char kMlDomain[] = "ai.onnx.ml";
// ONNX 1.15, the first whose LabelEncoder takes tensors.
constexpr int kIrVersion = 9;
constexpr int kOpset = 20;
constexpr int kMlOpset = 4;

onnx::TensorProto::DataType OnnxType(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::kInt16: return onnx::TensorProto::INT16;
    case DataType::kInt32: return onnx::TensorProto::INT32;
    case DataType::kInt64: return onnx::TensorProto::INT64;
    case DataType::kUint64: return onnx::TensorProto::UINT64;
    case DataType::kFp32: return onnx::TensorProto::FLOAT;
    case DataType::kFp64: return onnx::TensorProto::DOUBLE;
    default: return onnx::TensorProto::STRING;
  }
  // clang-format on
}

void Declare(onnx::ValueInfoProto& value, const std::string& name, DataType type) {
  value.set_name(name);
  onnx::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(OnnxType(type));
  tensor.mutable_shape()->add_dim()->set_dim_param("N");
}

void AddTensor(onnx::NodeProto& node, const std::string& name, StoredColumn& column) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::TENSOR);
  onnx::TensorProto& tensor = *attribute.mutable_t();
  tensor.set_name(absl::StrCat(node.name(), ".", name));
  tensor.set_data_type(
      OnnxType(column.type() == DataType::kUint64 ? DataType::kInt64 : column.type()));
  tensor.add_dims(column.size());
  if (column.is_external()) {
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair("location", column.file_name()), std::pair("checksum", column.checksum())}) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  } else if (column.type() == DataType::kBytes) {
    for (std::string& text : std::exchange(column.strings(), {})) {
      tensor.add_string_data(std::move(text));
    }
  } else {
    tensor.set_raw_data(std::move(column.raw()));
  }
}

// LabelEncoder takes no UINT64, so such keys are stored and looked up as INT64 with the same bits.
std::string AddSignedCast(onnx::GraphProto& graph, const std::string& input) {
  onnx::NodeProto& cast = *graph.add_node();
  cast.set_name(input + ".signed");
  cast.set_op_type("Cast");
  cast.add_input(input);
  cast.add_output(cast.name());
  onnx::AttributeProto& to = *cast.add_attribute();
  to.set_name("to");
  to.set_type(onnx::AttributeProto::INT);
  to.set_i(onnx::TensorProto::INT64);
  return cast.name();
}

}  // namespace

absl::StatusOr<std::string> EncodeModel(std::vector<Table>& tables) {
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("fenc");
  model.add_opset_import()->set_version(kOpset);
  onnx::OperatorSetIdProto& ml = *model.add_opset_import();
  ml.set_domain(kMlDomain);
  ml.set_version(kMlOpset);

  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("tables");
  for (Table& table : tables) {
    Declare(*graph.add_input(), table.input_name, table.keys.type());
    Declare(*graph.add_output(), table.output_name, table.values.type());
    const std::string keys = table.keys.type() == DataType::kUint64
                                 ? AddSignedCast(graph, table.input_name)
                                 : table.input_name;
    onnx::NodeProto& node = *graph.add_node();
    node.set_name(table.input_name);
    node.set_domain(kMlDomain);
    node.set_op_type("LabelEncoder");
    node.add_input(keys);
    node.add_output(table.output_name);
    AddTensor(node, "keys_tensor", table.keys);
    AddTensor(node, "values_tensor", table.values);
    AddTensor(node, "default_tensor", table.default_value);
  }
  if (const size_t size = model.ByteSizeLong(); size > size_t{std::numeric_limits<int>::max()}) {
    return Invalid("the model needs ", size,
                   " bytes, but ONNX holds 2 GiB of text; split the tables");
  }
  return model.SerializeAsString();
}

}  // namespace fenc::client
