#include "frames/schema.h"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "base/status.h"

namespace fenc::frames {
namespace {

using Json = nlohmann::json;

// A member that is absent is an empty list. Nothing is copied, as a copy would recurse without
// limit.
const Json& ListIn(const Json& object, const char* key) {
  static const Json& none = *new Json(Json::array());
  return object.contains(key) ? object.at(key) : none;
}

StandIns StandInsOf(const Json& list) {
  StandIns stand_ins;
  for (const Json& value : list) {
    std::optional<KeyValue>& entry = stand_ins.emplace_back();
    if (value.is_string()) {
      entry = value.get<std::string>();
    } else if (!value.is_null()) {
      entry = value.get<int64_t>();
    }
  }
  return stand_ins;
}

void ReadPorts(const Json& list, std::vector<PortSchema>& ports) {
  std::map<std::string, const Json*> by_name;
  for (const Json& port : list) by_name[port.at("name")] = &port;
  for (PortSchema& port : ports) {
    const Json* found = by_name[port.name];
    if (found == nullptr) continue;
    port.carried_names = ListIn(*found, "columns");
    port.null = StandInsOf(ListIn(*found, "null"));
    port.empty_text = StandInsOf(ListIn(*found, "empty_text"));
    port.offsets = found->value("offsets", "");
    if (found->contains("has_last_offset"))
      port.has_last_offset = found->at("has_last_offset").get<bool>();
  }
}

// `otherwise` is for a model that says nothing of this column.
std::optional<KeyValue> StandInFor(const StandIns& stand_ins, int64_t column, int64_t width,
                                   const std::optional<KeyValue>& otherwise) {
  if (stand_ins.size() == 1) return stand_ins[0];
  return std::ssize(stand_ins) == width ? stand_ins[column] : otherwise;
}

void AddColumns(const Schema& schema, const PortSchema& port, int64_t width,
                std::vector<InputColumn>& columns) {
  const std::set<std::string>& keys = schema.float_key_features;
  const bool is_text = port.type.dtype == DataType::kBytes;
  std::vector<std::string> names = port.ColumnNames(width);
  for (int64_t i = 0; i < width; ++i) {
    columns.push_back(
        {.name = std::move(names[i]),
         .datatype = port.type.dtype,
         .null = StandInFor(port.null, i, width, std::nullopt),
         .empty_text = StandInFor(port.empty_text, i, width,
                                  is_text ? std::optional<KeyValue>("") : std::nullopt),
         .holds_keys = !keys.empty() && (keys.contains("") || keys.contains(port.name) ||
                                         keys.contains(absl::StrCat(port.name, "[", i, "]"))),
         .is_list = !port.offsets.empty()});
  }
}

}  // namespace

std::vector<std::string> PortSchema::ColumnNames(int64_t width) const {
  if (std::ssize(carried_names) == width) return carried_names;
  if (width == 1) return {name};
  std::vector<std::string> names(width);
  for (int64_t i = 0; i < width; ++i) names[i] = absl::StrCat(name, "_", i);
  return names;
}

absl::Status Schema::ReadPlan(std::string_view json) try {
  const Json plan = Json::parse(json);
  for (const Json& version : plan.at("models")) {
    ReadPorts(ListIn(version, "inputs"), inputs);
    ReadPorts(ListIn(version, "outputs"), outputs);
    for (const Json& table : ListIn(version, "tables")) {
      if (table.value("keyed_by_float", false))
        float_key_features.insert(table.at("feature").get<std::string>());
    }
    row_wise = version.value("row_wise", true);
  }
  return absl::OkStatus();
} catch (const Json::exception& error) {
  return absl::InternalError(absl::StrCat("cannot read the server's plan (", error.what(),
                                          "); use the client of the server's release"));
}

absl::StatusOr<std::vector<PortSchema>> Schema::Outputs(std::span<const std::string> names) const {
  if (names.empty()) return outputs;
  std::vector<PortSchema> wanted;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(outputs, name, &PortSchema::name);
    if (found == outputs.end()) {
      std::vector<std::string> all(outputs.size());
      std::ranges::transform(outputs, all.begin(), &PortSchema::name);
      return Invalid("there is no output ", Quote(name), "; the outputs are: ", QuoteList(all));
    }
    wanted.push_back(*found);
  }
  return wanted;
}

std::vector<std::string> InputLayout::names() const {
  std::vector<std::string> all(columns.size());
  std::ranges::transform(columns, all.begin(), &InputColumn::name);
  return all;
}

absl::StatusOr<InputLayout> LayOutInputs(const Schema& schema, std::span<const std::string> named,
                                         std::string_view option) {
  if (schema.inputs.empty())
    return Invalid("model ", Quote(schema.model), " has no inputs to read");
  InputLayout layout;
  for (const PortSchema& port : schema.inputs) {
    TensorType type = port.type;
    if (port.has_last_offset) {
      if (std::ranges::count(schema.inputs, port.name, &PortSchema::offsets) == 0) {
        return Invalid("input ", Quote(port.name),
                       " has offsets of lists that no one column holds; give arrays");
      }
      layout.inputs.push_back({port.name, type, 0, "", port.has_last_offset});
      continue;
    }
    if (type.any_rank) type = {type.dtype, {kFreeDim}};
    if (type.rank() == 2 && type.shape[1] < 0) {
      const bool takes_named = schema.inputs.size() == 1 && !named.empty();
      const int64_t width = takes_named ? std::ssize(named) : std::ssize(port.carried_names);
      if (width > 0) type.shape[1] = width;
      if (width == 0 && schema.inputs.size() == 1) {
        return Invalid("input ", Quote(port.name), " takes any number of columns; list them with ",
                       option);
      }
    }
    const int64_t width = RowWidth(type.shape);
    if (width == 0 || (width > 1 && !port.offsets.empty()) ||
        width + std::ssize(layout.columns) > kMaxColumns) {
      return Invalid("input ", Quote(port.name), " is ", ToString(type),
                     ", which columns cannot fill; give it as an array, or as a .npy file");
    }
    layout.inputs.push_back({port.name, type, width, port.offsets});
    AddColumns(schema, port, width, layout.columns);
  }
  if (!named.empty() && named.size() != layout.columns.size()) {
    return Invalid(option, " lists ", named.size(), ", but model ", Quote(schema.model), " takes ",
                   layout.columns.size(), ": ", QuoteList(layout.names()));
  }
  for (size_t i = 0; i < named.size(); ++i) layout.columns[i].name = named[i];
  return layout;
}

std::pair<int64_t, int64_t> RangeOf(const ListOffsets& lists, const std::string& offsets,
                                    int64_t first, int64_t count) {
  const auto found = offsets.empty() ? lists.end() : lists.find(offsets);
  if (found == lists.end()) return {first, first + count};
  return {found->second[first], found->second[first + count]};
}

int64_t RowWidth(std::span<const int64_t> shape) {
  if (shape.empty()) return 0;
  return ByteSize({DataType::kUint8, {shape.begin() + 1, shape.end()}}).value_or(0);
}

}  // namespace fenc::frames
