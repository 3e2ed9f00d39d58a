#include "server/models/settings.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <yaml-cpp/yaml.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

constexpr absl::Duration kLongestQueueDelay = absl::Seconds(10);

struct Setting {
  std::string name;
  std::string expected;
  std::function<bool(const std::string& text, Settings& settings)>
      apply;  // False if it is not that.
};

Setting Choice(const char* name, const std::vector<std::string>& choices,
               void (*apply)(int choice, PlanOptions& options)) {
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

bool SetMaxQueueDelay(const std::string& text, Settings& settings) {
  absl::Duration delay;
  if (!absl::ParseDuration(absl::StrReplaceAll(text, {{" ", ""}, {"µ", "u"}}), &delay))
    return false;
  settings.max_queue_delay = absl::ToChronoNanoseconds(delay);
  return delay >= absl::ZeroDuration() && delay <= kLongestQueueDelay;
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
      {"gpu_min_bytes", "a whole number of bytes, such as 65536", SetGpuMinBytes},
      {"max_queue_delay", "a time with its unit, such as 500us or 2ms, of at most 10s",
       SetMaxQueueDelay},
  };
  return settings;
}

absl::Status Apply(const std::string& name, const YAML::Node& value, Settings& settings) {
  const auto setting = std::ranges::find(AllSettings(), name, &Setting::name);
  if (setting == AllSettings().end()) {
    const auto add_name = [](std::string* list, const Setting& each) { *list += each.name; };
    return Invalid("unknown setting ", Quote(name), "; the settings are ",
                   absl::StrJoin(AllSettings(), ", ", add_name));
  }
  if (setting->apply(absl::AsciiStrToLower(value.Scalar()), settings)) return absl::OkStatus();
  return Invalid(name, " is ", value.IsScalar() ? Quote(value.Scalar()) : "not a single word",
                 "; expected ", setting->expected);
}

}  // namespace

absl::StatusOr<Settings> ParseSettings(const std::string& yaml, const PlanOptions& defaults) {
  Settings settings{defaults};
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
      const absl::Status status = seen.insert(name).second ? Apply(name, entry.second, settings)
                                                           : Invalid(name, " is set twice");
      FENC_RETURN_IF_ERROR(Annotate(status, "line ", entry.first.Mark().line + 1));
    }
  }
  return settings;
}

}  // namespace fenc
