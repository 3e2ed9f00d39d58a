#include "engine/repository/settings.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/choose_outputs.h"
#include "engine/repository/triton_config.h"

namespace fenc {
namespace {

constexpr absl::Duration kLongestQueueDelay = absl::Seconds(10);

struct Setting {
  std::string name;
  std::string expected;
  std::function<bool(const std::string& text, Settings& settings)>
      apply;                // False if it is not that.
  bool takes_list = false;  // Its items are then joined with commas.
};

Setting Choice(const char* name, const std::vector<std::string>& choices,
               const std::function<void(int choice, PlanOptions& options)>& apply) {
  return {name, "one of " + absl::StrJoin(choices, ", "),
          [=](const std::string& text, Settings& settings) {
            const auto choice = std::ranges::find(choices, text);
            if (choice != choices.end())
              apply(static_cast<int>(choice - choices.begin()), settings.plan);
            return choice != choices.end();
          }};
}

bool SetGpuMinBytes(const std::string& text, Settings& settings) {
  int64_t& bytes = settings.gpu_min_bytes.emplace();
  return absl::SimpleAtoi(text, &bytes) && bytes >= 0;
}

bool SetNewestVersions(const std::string& text, Settings& settings) {
  int64_t& count = settings.newest_versions.emplace();
  return absl::SimpleAtoi(text, &count) && count > 0;
}

bool SetPinnedVersions(const std::string& text, Settings& settings) {
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    int64_t version = 0;
    if (!absl::SimpleAtoi(item, &version) || version <= 0) return false;
    settings.pinned_versions.insert(version);
  }
  return true;
}

bool SetMaxQueueDelay(const std::string& text, Settings& settings) {
  // There are two characters for "micro".
  const std::string plain = absl::StrReplaceAll(text, {{"\u00b5", "u"}, {"\u03bc", "u"}});
  const std::string spelled = absl::StrReplaceAll(plain, {{" s", "s"}, {" m", "m"}, {" u", "u"}});
  absl::Duration delay;
  if (!absl::ParseDuration(spelled, &delay)) return false;
  settings.max_queue_delay = absl::ToChronoNanoseconds(delay);
  return delay >= absl::ZeroDuration() && delay <= kLongestQueueDelay;
}

Setting ImageChoice(const NamedImageSetting& setting) {
  return Choice(
      setting.name, {setting.choices.begin(), setting.choices.end()},
      [&](int choice, PlanOptions& options) { options.images.*setting.option = choice == 1; });
}

const std::vector<Setting>& AllSettings() {
  static const auto& settings = *new std::vector<Setting>{
      Choice("device", {"auto", "cpu", "cuda"},
             [](int choice, PlanOptions& options) {
               options.device = std::array{options.device, Device::kCpu, Device::kCuda}[choice];
               options.also_on_cpu &= choice == 0;
             }),
      Choice("index", {"auto", "sorted", "hash"},
             [](int choice, PlanOptions& options) {
               options.index = std::array<std::optional<IndexKind>, 3>{
                   std::nullopt, IndexKind::kSorted, IndexKind::kHash}[choice];
             }),
      Choice("duplicate_keys", {"first", "last", "error"},
             [](int choice, PlanOptions& options) {
               options.tables.duplicates = static_cast<TableOptions::Duplicates>(choice);
             }),
      Choice("unknown_keys", {"default", "error"},
             [](int choice, PlanOptions& options) { options.tables.unknown_fails = choice == 1; }),
      ImageChoice(kImageSettings[0]),
      ImageChoice(kImageSettings[1]),
      ImageChoice(kImageSettings[2]),
      ImageChoice(kImageSettings[3]),
      ImageChoice(kImageSettings[4]),
      {"outputs"},  // SetOutputs reads it.
      {"gpu_min_bytes", "a whole number of bytes, such as 65536", SetGpuMinBytes},
      {"max_queue_delay", "a time with its unit, such as 500us or 2ms, of at most 10s",
       SetMaxQueueDelay},
      {"newest_versions", "how many to serve, 1 or more", SetNewestVersions},
      {"pinned_versions", "version numbers, such as [2, 5]", SetPinnedVersions,
       /*takes_list=*/true},
  };
  return settings;
}

// Such as {city: error, "*": default}. A feature's name keeps its case.
absl::Status SetUnknownKeys(const YAML::Node& features, TableOptions& tables) {
  std::set<std::string> seen;
  for (const auto& entry : features) {
    const std::string& feature = entry.first.Scalar();
    if (feature.empty()) return Invalid("unknown_keys has an entry with no feature's name");
    const std::string label = "unknown_keys for " + Quote(feature);
    if (!seen.insert(feature).second) return Invalid(label, " is set twice");
    const std::string choice = absl::AsciiStrToLower(entry.second.Scalar());
    if (choice != "default" && choice != "error") {
      return Invalid(label, " is ", Quote(entry.second.Scalar()),
                     "; expected one of default, error");
    }
    (feature == "*" ? tables.unknown_fails : tables.unknown_fails_for[feature]) = choice == "error";
  }
  return absl::OkStatus();
}

// One name or a list of them, which keep their case.
absl::Status SetOutputs(const YAML::Node& value, std::vector<std::string>& outputs) {
  if (value.IsScalar()) outputs.push_back(value.Scalar());
  for (size_t i = 0; value.IsSequence() && i < value.size(); ++i)
    outputs.push_back(value[i].Scalar());
  if (!outputs.empty() && std::ranges::count(outputs, "") == 0) return absl::OkStatus();
  return Invalid("outputs must be ", kBeforeEstimator, ", a tensor's name, or a list of those");
}

absl::Status Apply(const std::string& name, const YAML::Node& value, Settings& settings) {
  if (name == "unknown_keys" && value.IsMap()) return SetUnknownKeys(value, settings.plan.tables);
  if (name == "outputs") return SetOutputs(value, settings.plan.outputs);
  const auto setting = std::ranges::find(AllSettings(), name, &Setting::name);
  if (setting == AllSettings().end()) {
    const auto add_name = [](std::string* list, const Setting& each) { *list += each.name; };
    return Invalid("unknown setting ", Quote(name), "; the settings are ",
                   absl::StrJoin(AllSettings(), ", ", add_name));
  }
  const bool is_list = setting->takes_list && value.IsSequence();
  const auto add_item = [](std::string* list, const YAML::Node& item) { *list += item.Scalar(); };
  const std::string text = is_list ? absl::StrJoin(value, ", ", add_item) : value.Scalar();
  if (setting->apply(absl::AsciiStrToLower(text), settings)) return absl::OkStatus();
  return Invalid(name, " is ", value.IsScalar() || is_list ? Quote(text) : "not a single word",
                 "; expected ", setting->expected);
}

// At a token that cannot start a document, such as a comma, yaml-cpp 0.8 finds an empty document
// without moving on, for ever.
class ProgressCheck final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "unexpected character");
  }

  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int last_start_ = -1;
};

std::vector<YAML::Node> LoadDocuments(const std::string& yaml) {
  std::istringstream stream(yaml);
  YAML::Parser parser(stream);
  for (ProgressCheck check; parser.HandleNextDocument(check);) {
  }
  return YAML::LoadAll(yaml);
}

}  // namespace

absl::StatusOr<Settings> ParseSettings(const std::string& yaml, const PlanOptions& defaults) {
  // No encoding of text has this many in a row.
  if (absl::StrContains(yaml, std::string(8, '\0')))
    return Invalid("it has a run of zero bytes, as an unfinished copy does; write it again");
  Settings settings{defaults};
  std::vector<YAML::Node> documents;
  try {
    documents = LoadDocuments(yaml);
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
      const absl::Status status = seen.insert(name).second ? Apply(name, entry.second, settings)
                                                           : Invalid(name, " is set twice");
      FENC_RETURN_IF_ERROR(Annotate(status, "line ", entry.first.Mark().line + 1));
    }
  }
  if (settings.newest_versions && !settings.pinned_versions.empty())
    return Invalid("set newest_versions or pinned_versions, not both");
  return settings;
}

absl::StatusOr<Settings> ParseSettingsFiles(const SettingsText& text, const PlanOptions& defaults,
                                            const std::string& yaml_name) {
  absl::StatusOr<Settings> settings = ParseSettings(text.yaml, defaults);
  if (!settings.ok()) return Annotate(settings.status(), yaml_name);
  if (text.triton.empty()) return settings;
  FENC_RETURN_IF_ERROR(Annotate(ApplyTritonConfig(text.triton, *settings), kTritonConfigFile));
  return settings;
}

std::string WithOutputs(const std::string& yaml, const std::vector<std::string>& outputs) {
  YAML::Node settings;
  for (const YAML::Node& document : LoadDocuments(yaml)) {
    for (const auto& entry : document)
      settings[absl::AsciiStrToLower(entry.first.Scalar())] = entry.second;
  }
  settings["outputs"] = outputs;
  return YAML::Dump(settings) + "\n";
}

std::string DescribeAnswers(const Settings& settings) {
  const TableOptions& tables = settings.plan.tables;
  std::string text =
      absl::StrCat(static_cast<int>(tables.duplicates), tables.unknown_fails ? "e" : "d");
  for (const auto& [feature, fails] : tables.unknown_fails_for)
    absl::StrAppend(&text, " ", feature.size(), ":", feature, fails ? "e" : "d");
  for (const auto& [name, option, choices] : kImageSettings) {
    if (const std::optional<bool> set = settings.plan.images.*option)
      absl::StrAppend(&text, " ", name, "=", choices[*set ? 1 : 0]);
  }
  for (const std::string& name : settings.plan.outputs)
    absl::StrAppend(&text, " >", name.size(), ":", name);
  for (const PortReshape& port : settings.reshapes) {
    absl::StrAppend(&text, " ", port.name.size(), ":", port.name, "[",
                    absl::StrJoin(port.outer, ","), "][", absl::StrJoin(port.inner, ","), "]");
  }
  return text;
}

}  // namespace fenc
