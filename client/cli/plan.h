// Reads the JSON plan that a fenc server gives for a model, and lays it out for people.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <nlohmann/json_fwd.hpp>

namespace fenc::client {

absl::Status UnreadablePlanError(std::string_view problem);

absl::StatusOr<nlohmann::ordered_json> ParsePlan(const std::string& text);

// Steps, tables, memory and warnings. Members that it does not know are skipped.
absl::StatusOr<std::string> FormatPlan(const std::string& text);

}  // namespace fenc::client
