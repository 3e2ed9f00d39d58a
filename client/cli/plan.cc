#include "client/cli/plan.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "base/plan_text.h"
#include "base/status.h"
#include "client/cli/terminal.h"

namespace fenc::client {

using Json = nlohmann::ordered_json;

absl::Status UnreadablePlanError(std::string_view problem) {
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
  FENC_ASSIGN_OR_RETURN(const Json plan, ParsePlan(text));
  try {
    std::string formatted;
    for (const Json& model : plan.at("models")) {
      formatted += "\nPlan of version " + Printable(model.at("version").get<std::string>()) + "\n";
      for (const std::string& line : PlanLines(model, PlanDetail::kFull))
        formatted += Printable(line) + "\n";
    }
    return formatted;
  } catch (const Json::exception& error) {
    return UnreadablePlanError(error.what());
  }
}

}  // namespace fenc::client
