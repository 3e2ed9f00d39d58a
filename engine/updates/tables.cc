#include "engine/updates/tables.h"

#include <algorithm>
#include <map>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/pattern.h"
#include "kernels/core/key.h"

namespace fenc {
namespace {

const Literal* TensorOf(const Node& node, const std::string& name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get_if<Literal>(&found->second) : nullptr;
}

std::string ListNamed(const Node& node, const std::string& role) {
  for (const char* suffix : {"_int64s", "_floats", "_strings", "_tensor"}) {
    if (TensorOf(node, role + suffix) != nullptr) return role + suffix;
  }
  return "";
}

std::optional<DataType> TypeOfInput(const Graph& graph, const std::string& name) {
  const auto input = std::ranges::find(graph.inputs, name, &GraphInput::name);
  return input != graph.inputs.end() ? std::optional(input->type.dtype) : std::nullopt;
}

// A CategoryMapper goes either way. If the type of its input does not show which, its default may:
// exporters give it only that of the way that they mean.
std::optional<bool> MapsFromText(const Node& node, const Graph& graph, const Matcher& matcher) {
  constexpr std::string_view kKeepTypes[] = {"ArrayFeatureExtractor",
                                             "Concat",
                                             "Flatten",
                                             "Gather",
                                             "Identity",
                                             "Reshape",
                                             "Slice",
                                             "Split",
                                             "Squeeze",
                                             "Transpose",
                                             "Unsqueeze"};
  const Node* reader = &node;
  for (size_t steps = 0; steps <= graph.nodes.size() && !reader->inputs.empty(); ++steps) {
    if (const std::optional<DataType> type = TypeOfInput(graph, reader->inputs[0]))
      return type == DataType::kBytes;
    reader = matcher.MakerOf(reader->inputs[0]);
    if (reader == nullptr || std::ranges::count(kKeepTypes, reader->op_type) == 0) break;
  }
  const bool gives_integers = node.attributes.contains("default_int64");
  if (gives_integers == node.attributes.contains("default_string")) return std::nullopt;
  return gives_integers;
}

std::optional<UpdatableTable> AsTable(const Node& node, const Graph& graph,
                                      const Matcher& matcher) {
  const bool is_ml = node.domain == "ai.onnx.ml";
  const bool is_embedding = node.domain == kOwnDomain && node.op_type == "Embedding";
  if (node.place_in_file < 0 || node.inputs.empty()) return std::nullopt;
  UpdatableTable table{.name = node.name, .place_in_file = node.place_in_file};
  if (is_embedding || (is_ml && node.op_type == "LabelEncoder")) {
    table.keys_attribute = ListNamed(node, "keys");
    table.values_attribute = ListNamed(node, "values");
  } else if (is_ml && node.op_type == "CategoryMapper") {
    table.keys_attribute = "cats_strings";
    table.values_attribute = "cats_int64s";
    const std::optional<bool> from_text = MapsFromText(node, graph, matcher);
    if (!from_text) return std::nullopt;
    if (!*from_text) std::swap(table.keys_attribute, table.values_attribute);
  }
  const Literal* keys = TensorOf(node, table.keys_attribute);
  const Literal* values = TensorOf(node, table.values_attribute);
  if (keys == nullptr || values == nullptr || keys->type.rank() != 1 ||
      values->type.rank() != (is_embedding ? 2 : 1) || values->type.shape[0] != keys->size())
    return std::nullopt;
  const Node* before = matcher.MakerOf(node.inputs[0]);
  const bool casts_unsigned = before != nullptr && before->op_type == "Cast" &&
                              before->inputs.size() == 1 &&
                              TypeOfInput(graph, before->inputs[0]) == DataType::kUint64;
  table.key_type = keys->type.dtype == DataType::kUint64 ? DataType::kInt64 : keys->type.dtype;
  table.has_unsigned_keys = keys->type.dtype == DataType::kUint64 ||
                            (casts_unsigned && table.key_type == DataType::kInt64);
  table.value_type = {values->type.dtype,
                      {values->type.shape.begin() + 1, values->type.shape.end()}};
  table.size = keys->size();
  return IsLookupType(table.key_type) ? std::optional(table) : std::nullopt;
}

TensorType ListOf(TensorType one, int64_t size) {
  one.shape.insert(one.shape.begin(), size);
  return one;
}

}  // namespace

TableChanges UpdatableTable::NoChanges() const {
  const Literal keys{{key_type, {0}}};
  return {name, {keys, {ListOf(value_type, 0)}}, keys};
}

absl::Status UpdatableTable::Check(const TableChanges& changes) const {
  for (const Literal* keys : {&changes.set.keys, &changes.deleted}) {
    if (keys->type.dtype != key_type || keys->type.rank() != 1) {
      return Invalid("table ", Quote(name), ": the keys are ", ToString(keys->type),
                     "; expected a list of ", NameOf(key_type));
    }
  }
  const TensorType wanted = ListOf(value_type, changes.set.keys.size());
  if (changes.set.values.type == wanted) return absl::OkStatus();
  return Invalid("table ", Quote(name), ": the values are ", ToString(changes.set.values.type),
                 "; expected ", ToString(wanted));
}

std::vector<UpdatableTable> UpdatableTablesOf(const Graph& graph) {
  const Matcher matcher(graph);
  std::vector<UpdatableTable> tables;
  for (const Node& node : graph.nodes) {
    if (std::optional<UpdatableTable> table = AsTable(node, graph, matcher))
      tables.push_back(*std::move(table));
  }
  return tables;
}

absl::StatusOr<const UpdatableTable*> FindTable(std::span<const UpdatableTable> tables,
                                                const std::string& name) {
  const auto found = std::ranges::find(tables, name, &UpdatableTable::name);
  if (found != tables.end()) return &*found;
  std::vector<std::string> names(tables.size());
  std::ranges::transform(tables, names.begin(), &UpdatableTable::name);
  if (names.empty()) return absl::NotFoundError("the model has no table that can be updated");
  return absl::NotFoundError(
      absl::StrCat("there is no table ", Quote(name), "; the tables are: ", QuoteList(names)));
}

Entries EntriesOf(const UpdatableTable& table, const Graph& graph) {
  const Node& node = *std::ranges::find(graph.nodes, table.place_in_file, &Node::place_in_file);
  Entries entries{*TensorOf(node, table.keys_attribute), *TensorOf(node, table.values_attribute)};
  entries.keys.type.dtype = table.key_type;
  return entries;
}

absl::Status FoldChanges(std::span<const TableChanges* const> changes,
                         std::span<UpdatableTable> tables, Graph& graph) {
  std::map<std::string, std::vector<const TableChanges*>> by_table;
  for (const TableChanges* each : changes) by_table[each->table].push_back(each);
  for (UpdatableTable& table : tables) {
    if (!by_table.contains(table.name)) continue;
    FENC_ASSIGN_OR_RETURN(const TableChanges net, Combine(by_table[table.name]));
    FENC_ASSIGN_OR_RETURN(const Entries entries, Apply(net, EntriesOf(table, graph)));
    Node& node = *std::ranges::find(graph.nodes, table.place_in_file, &Node::place_in_file);
    for (const auto& [name, list] : {std::pair{&table.keys_attribute, &entries.keys},
                                     {&table.values_attribute, &entries.values}}) {
      auto& stored = std::get<Literal>(node.attributes.at(*name));
      stored.type.shape = list->type.shape;
      stored.data = list->data;
    }
    table.size = entries.keys.size();
    graph.self_test.clear();  // Its answers were those of the table as it was exported.
  }
  return absl::OkStatus();
}

}  // namespace fenc
