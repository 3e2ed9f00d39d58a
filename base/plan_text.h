// A model's plan as people read it, in `fenc-server --check` and in `fenc describe`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace fenc {

enum class PlanDetail {
  kBrief,
  kFull
};  // Full has every node of a step, and each table's feature.

// Such as "  step    lookup on cpu".
std::string PlanLine(std::string_view label, std::string_view text);

// The steps, tables, memory and warnings of one model in the plan's JSON form. JSON of another form
// throws nlohmann::json::exception.
std::vector<std::string> PlanLines(const nlohmann::ordered_json& model, PlanDetail detail);

}  // namespace fenc
