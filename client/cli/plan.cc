#include "client/cli/plan.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/terminal.h"
#include "nlohmann/json.hpp"

namespace fenc::client {
namespace {

using Json = nlohmann::ordered_json;
using Strings = std::vector<std::string>;

constexpr char kIndent[] = "  ";

std::string FormatBytes(uint64_t bytes) {
  constexpr double kStep = 1024;
  std::string text = absl::StrCat(bytes, " B");
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"}) {
    if (size < kStep) break;
    size /= kStep;
    text = absl::StrFormat("%.1f %s", size, unit);
  }
  return text;
}

std::string FormatSteps(const Json& steps) {
  if (steps.empty()) return absl::StrCat(kIndent, "no steps\n");
  std::vector<TableRow> rows = {{"STEP", "KIND", "DEVICE", "LAYOUT", "NODES"}};
  for (const Json& step : steps) {
    rows.push_back({absl::StrCat(rows.size()), step.at("kind").get<std::string>(),
                    step.at("device").get<std::string>(), step.value("layout", "-"),
                    absl::StrJoin(step.at("nodes").get<Strings>(), ", ")});
  }
  return FormatTable(std::move(rows), kIndent);
}

std::string FormatTables(const Json& tables) {
  std::vector<TableRow> rows = {
      {"NAME", "FEATURE", "KEYS", "KEY", "VALUE", "INDEX", "DEVICE", "SIZE"}};
  for (const Json& table : tables) {
    rows.push_back(
        {table.at("name").get<std::string>(), table.at("feature").get<std::string>(),
         absl::StrCat(table.at("keys").get<uint64_t>()), table.at("key_type").get<std::string>(),
         table.at("value_type").get<std::string>(), table.at("index").get<std::string>(),
         table.at("device").get<std::string>(), FormatBytes(table.at("bytes").get<uint64_t>())});
  }
  return FormatTable(std::move(rows), kIndent);
}

std::string FormatModel(const Json& model) {
  std::string text =
      absl::StrCat("\nPlan of version ", Printable(model.at("version").get<std::string>()), "\n",
                   FormatSteps(model.at("steps")));
  if (const Json tables = model.value("tables", Json::array()); !tables.empty()) {
    absl::StrAppend(&text, "\nTables\n", FormatTables(tables));
  }
  if (model.contains("memory")) {
    const Json& memory = model.at("memory");
    absl::StrAppend(&text, "\nMemory\n",
                    FormatTable({{"host", FormatBytes(memory.at("host_bytes").get<uint64_t>())},
                                 {"cuda", FormatBytes(memory.at("cuda_bytes").get<uint64_t>())}},
                                kIndent));
  }
  const Strings warnings = model.value("warnings", Strings());
  if (!warnings.empty()) text += "\nWarnings\n";
  for (const std::string& warning : warnings) {
    absl::StrAppend(&text, kIndent, Printable(warning), "\n");
  }
  return text;
}

}  // namespace

absl::Status UnreadablePlanError(absl::string_view problem) {
  return absl::InternalError(absl::StrCat("cannot read the server's plan (", problem,
                                          "); use the fenc command of the server's release"));
}

absl::StatusOr<Json> ParsePlan(const std::string& text) {
  // Copying and printing JSON recurse, so unbounded nesting would overflow the stack.
  constexpr int kMaxDepth = 32;
  bool too_deep = false;
  const auto limit_depth = [&too_deep](int depth, Json::parse_event_t, const Json&) {
    too_deep = too_deep || depth > kMaxDepth;
    return depth <= kMaxDepth;
  };
  Json plan = Json::parse(text, limit_depth, /*allow_exceptions=*/false);
  if (too_deep) return UnreadablePlanError("nested too deeply");
  if (!plan.is_object()) return UnreadablePlanError("not a JSON object");
  return plan;
}

absl::StatusOr<std::string> FormatPlan(const std::string& text) {
  const absl::StatusOr<Json> plan = ParsePlan(text);
  if (!plan.ok()) return plan.status();
  try {
    std::string formatted;
    for (const Json& model : plan->at("models")) formatted += FormatModel(model);
    return formatted;
  } catch (const Json::exception& error) {
    return UnreadablePlanError(error.what());
  }
}

}  // namespace fenc::client
