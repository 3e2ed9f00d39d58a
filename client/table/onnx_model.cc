#include "client/table/onnx_model.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <absl/strings/str_cat.h>
#include <onnx/onnx_pb.h>

#include "base/status.h"
#include "engine/graph/graph.h"

namespace fenc::client {
namespace {

constexpr char kMlDomain[] = "ai.onnx.ml";
// ONNX 1.15, the first whose LabelEncoder takes tensors.
constexpr int kIrVersion = 9;
constexpr int kOpset = 20;
constexpr int kMlOpset = 4;

void Declare(onnx::ValueInfoProto& value, const std::string& name, DataType type,
             const std::string& length = "N", int64_t width = 0) {
  value.set_name(name);
  onnx::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(OnnxCodeOf(type));
  tensor.mutable_shape()->add_dim()->set_dim_param(length);
  if (width > 0) tensor.mutable_shape()->add_dim()->set_dim_value(width);
}

void AddTensor(onnx::NodeProto& node, const std::string& name, StoredColumn& column,
               const std::vector<int64_t>& shape) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::TENSOR);
  onnx::TensorProto& tensor = *attribute.mutable_t();
  tensor.set_name(absl::StrCat(node.name(), ".", name));
  tensor.set_data_type(
      OnnxCodeOf(column.type() == DataType::kUint64 ? DataType::kInt64 : column.type()));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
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

// Makes the table's input the items of lists, and pools the vectors that `table_node` gives them.
void AddPooling(const Table& table, onnx::NodeProto& table_node, onnx::GraphProto& graph) {
  const std::string offsets = table.input_name + "_offsets";
  Declare(*graph.add_input(), offsets, DataType::kInt64, "N + 1");
  table_node.set_output(0, table.input_name + ".vectors");
  onnx::NodeProto& pool = *graph.add_node();
  pool.set_name(table.input_name + ".pool");
  pool.set_domain(kOwnDomain);
  pool.set_op_type("ListPool");
  pool.add_input(table_node.output(0));
  pool.add_input(offsets);
  pool.add_output(table.output_name);
  onnx::AttributeProto& mode = *pool.add_attribute();
  mode.set_name("mode");
  mode.set_type(onnx::AttributeProto::STRING);
  mode.set_s(table.pooling);
}

void AddTable(Table& table, onnx::GraphProto& graph) {
  const bool has_vectors = table.width > 0;
  Declare(*graph.add_input(), table.input_name, table.keys.type(),
          table.pooling.empty() ? "N" : table.input_name + ".items");
  Declare(*graph.add_output(), table.output_name, table.values.type(), "N", table.width);
  const std::string keys = table.keys.type() == DataType::kUint64
                               ? AddSignedCast(graph, table.input_name)
                               : table.input_name;
  onnx::NodeProto& node = *graph.add_node();
  node.set_name(table.input_name);
  node.set_domain(has_vectors ? kOwnDomain : kMlDomain);
  node.set_op_type(has_vectors ? "Embedding" : "LabelEncoder");
  node.add_input(keys);
  node.add_output(table.output_name);
  std::vector<int64_t> shape = {table.keys.size()};
  AddTensor(node, "keys_tensor", table.keys, shape);
  if (has_vectors) shape.push_back(table.width);
  AddTensor(node, "values_tensor", table.values, shape);
  AddTensor(node, "default_tensor", table.default_value, {has_vectors ? table.width : 1});
  if (!table.pooling.empty()) AddPooling(table, node, graph);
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
  for (Table& table : tables) AddTable(table, graph);
  if (std::ranges::any_of(tables, &Table::width)) {
    onnx::OperatorSetIdProto& own = *model.add_opset_import();
    own.set_domain(kOwnDomain);
    own.set_version(1);
  }
  if (const size_t size = model.ByteSizeLong(); size > size_t{std::numeric_limits<int>::max()}) {
    return Invalid("the model needs ", size,
                   " bytes, but ONNX holds 2 GiB of text; split the tables");
  }
  return model.SerializeAsString();
}

}  // namespace fenc::client
