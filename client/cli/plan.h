// Reads the JSON plan that a fenc server gives for a model, and lays it out for people.

#ifndef FENC_CLIENT_CLI_PLAN_H_
#define FENC_CLIENT_CLI_PLAN_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "nlohmann/json_fwd.hpp"

namespace fenc::client {

absl::Status UnreadablePlanError(absl::string_view problem);

absl::StatusOr<nlohmann::ordered_json> ParsePlan(const std::string& text);

// Steps, tables, memory and warnings. Members that it does not know are skipped.
absl::StatusOr<std::string> FormatPlan(const std::string& text);

}  // namespace fenc::client

#endif  // FENC_CLIENT_CLI_PLAN_H_
