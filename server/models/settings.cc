#include "server/models/settings.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <yaml-cpp/yaml.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

struct Setting {
  std::string name;
  std::vector<std::string> choices;
  void (*apply)(int choice, PlanOptions& options);
};

const std::vector<Setting>& Settings() {
  static const auto& settings = *new std::vector<Setting>{
      {"device",
       {"auto", "cpu", "cuda"},
       [](int choice, PlanOptions& options) {
         options.device = std::array{options.device, Device::kCpu, Device::kCuda}[choice];
       }},
      {"index",
       {"auto", "sorted", "hash"},
       [](int choice, PlanOptions& options) {
         options.index = std::array<std::optional<IndexKind>, 3>{std::nullopt, IndexKind::kSorted,
                                                                 IndexKind::kHash}[choice];
       }},
      {"duplicate_keys",
       {"first", "last", "error"},
       [](int choice, PlanOptions& options) {
         options.tables.duplicates = static_cast<TableOptions::Duplicates>(choice);
       }},
      {"unknown_keys",
       {"default", "error"},
       [](int choice, PlanOptions& options) { options.tables.unknown_fails = choice == 1; }},
  };
  return settings;
}

absl::Status Apply(const std::string& name, const YAML::Node& value, PlanOptions& options) {
  const auto setting = std::ranges::find(Settings(), name, &Setting::name);
  if (setting == Settings().end()) {
    const auto add_name = [](std::string* list, const Setting& each) { *list += each.name; };
    return Invalid("unknown setting ", Quote(name), "; the settings are ",
                   absl::StrJoin(Settings(), ", ", add_name));
  }
  const auto choice = std::ranges::find(setting->choices, absl::AsciiStrToLower(value.Scalar()));
  if (choice == setting->choices.end()) {
    return Invalid(name, " is ", value.IsScalar() ? Quote(value.Scalar()) : "not a single word",
                   "; expected one of ", absl::StrJoin(setting->choices, ", "));
  }
  setting->apply(static_cast<int>(choice - setting->choices.begin()), options);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PlanOptions> ApplySettings(const std::string& yaml, PlanOptions options) {
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(yaml);
  } catch (const YAML::Exception& error) {
    return Invalid("line ", error.mark.line + 1, ": not valid YAML: ", Quote(error.msg));
  }
  std::set<std::string> seen;
  for (const YAML::Node& document : documents) {
    if (document.IsNull()) continue;
    if (!document.IsMap()) {
      return Invalid("expected lines such as \"index: hash\", with a space after the colon");
    }
    for (const auto& entry : document) {
      const std::string name = absl::AsciiStrToLower(entry.first.Scalar());
      const absl::Status status = seen.insert(name).second ? Apply(name, entry.second, options)
                                                           : Invalid(name, " is set twice");
      FENC_RETURN_IF_ERROR(Annotate(status, "line ", entry.first.Mark().line + 1));
    }
  }
  return options;
}

}  // namespace fenc
