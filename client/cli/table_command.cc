#include "client/cli/table_command.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include <absl/strings/match.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc::client {
namespace {

using Strings = std::vector<std::string>;

std::optional<std::string> Entry(const Strings& list, size_t table) {
  if (list.empty()) return std::nullopt;
  return list[list.size() == 1 ? 0 : table];
}

absl::StatusOr<std::optional<DataType>> ParseType(const char* flag, const Strings& list,
                                                  size_t table) {
  static constexpr std::pair<std::string_view, DataType> kTypes[] = {
      {"int16", DataType::kInt16},   {"int32", DataType::kInt32}, {"int64", DataType::kInt64},
      {"float", DataType::kFp32},    {"double", DataType::kFp64}, {"string", DataType::kBytes},
      {"uint64", DataType::kUint64}, {"half", DataType::kFp16}};
  const std::string word = Entry(list, table).value_or("auto");
  if (word == "auto") return std::optional<DataType>();
  for (const auto& [name, type] : kTypes) {
    // The protocol's names are what `fenc describe` shows.
    if (word == name || absl::EqualsIgnoreCase(word, NameOf(type))) return std::optional(type);
  }
  return Invalid(flag, " ", word,
                 ": expected auto, int16, int32, int64, uint64, half, float, double or string");
}

// Files often share column names, so a name that several tables would get starts with its file's.
void NameAfterFiles(std::vector<TableSource>& sources, std::string TableSource::* name) {
  std::multiset<std::string> names;
  for (const TableSource& source : sources) names.insert(source.*name);
  for (TableSource& source : sources) {
    if (names.count(source.*name) == 1) continue;
    source.*name = std::filesystem::path(source.path).stem().string() + "_" + source.*name;
  }
}

}  // namespace

absl::StatusOr<std::vector<TableSource>> TableSources(const TableArguments& arguments) {
  if (arguments.folder.empty()) return Invalid("-o names no folder");
  const size_t count = std::max(arguments.files.size(), arguments.keys.size());
  const std::pair<const char*, const Strings*> lists[] = {
      {"FILE", &arguments.files},
      {"--key", &arguments.keys},
      {"--value", &arguments.values},
      {"--vectors", &arguments.vectors},
      {"--pool", &arguments.poolings},
      {"--key-type", &arguments.key_types},
      {"--value-type", &arguments.value_types},
      {"--default", &arguments.defaults},
      {"--input-name", &arguments.input_names},
      {"--output-name", &arguments.output_names}};
  for (const auto& [flag, list] : lists) {
    if (list->size() > 1 && list->size() != count) {
      return Invalid(flag, " is given ", list->size(), " times for ", count,
                     " table(s); give it once, or once for each");
    }
  }
  std::vector<TableSource> sources(count);
  for (size_t i = 0; i < count; ++i) {
    TableSource& source = sources[i];
    source.path = Entry(arguments.files, i).value_or("");
    source.csv = arguments.csv;
    source.key = Entry(arguments.keys, i).value_or("");
    source.value = Entry(arguments.values, i).value_or("");
    FENC_ASSIGN_OR_RETURN(source.key_type, ParseType("--key-type", arguments.key_types, i));
    FENC_ASSIGN_OR_RETURN(source.value_type, ParseType("--value-type", arguments.value_types, i));
    if (source.value_type == DataType::kUint64)
      return Invalid("--value-type uint64: only keys can have that type");
    if (source.key_type == DataType::kFp16)
      return Invalid("--key-type half: only vectors can have that type");
    source.vectors = Entry(arguments.vectors, i).value_or("");
    source.pooling = Entry(arguments.poolings, i).value_or("");
    if (!source.vectors.empty() && !source.value.empty())
      return Invalid("a table takes --value or --vectors, not both");
    source.default_value = Entry(arguments.defaults, i);
    source.input_name = Entry(arguments.input_names, i).value_or(source.key);
    source.output_name =
        Entry(arguments.output_names, i)
            .value_or(source.value.empty()
                          ? source.key + (source.vectors.empty() ? "_index" : "_vector")
                          : source.value);
  }
  if (arguments.input_names.empty()) NameAfterFiles(sources, &TableSource::input_name);
  if (arguments.output_names.empty()) NameAfterFiles(sources, &TableSource::output_name);

  std::set<std::string> taken = {""};
  for (const TableSource& source : sources) {
    Strings names = {source.input_name, source.output_name};
    if (!source.pooling.empty()) names.push_back(source.input_name + "_offsets");
    for (const std::string& name : names) {
      if (taken.insert(name).second) continue;
      return Invalid("the name ", Quote(name),
                     " is empty or used twice; set --input-name or --output-name");
    }
  }
  return sources;
}

}  // namespace fenc::client
