#include "client/cli/describe_command.h"

#include <utility>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "client/cli/plan.h"
#include "client/cli/terminal.h"

namespace fenc::client {
namespace {

using Json = nlohmann::ordered_json;

struct Update {
  int64_t number = 0;
  double age_seconds = 0;
};

// Nothing for a model that has had none.
std::optional<Update> UpdateOf(const ModelDescription& model) {
  const auto& properties = model.properties;
  Update update;
  if (properties.contains(kUpdateProperty) && properties.contains(kUpdateAgeProperty) &&
      absl::SimpleAtoi(properties.at(kUpdateProperty), &update.number) &&
      absl::SimpleAtod(properties.at(kUpdateAgeProperty), &update.age_seconds))
    return update;
  return std::nullopt;
}

std::string FormatTensors(const std::vector<TensorSpec>& tensors) {
  std::vector<TableRow> rows;
  rows.reserve(tensors.size());
  for (const TensorSpec& tensor : tensors) {
    rows.push_back({tensor.name, NameOf(tensor.datatype), FormatShape(tensor.shape)});
  }
  return FormatTable(std::move(rows), "  ");
}

absl::Status PrintText(const ModelDescription& model, std::ostream& out) {
  std::vector<TableRow> facts = {{"Model", model.name},
                                 {"Versions", absl::StrJoin(model.versions, ", ")}};
  if (const std::optional<Update> update = UpdateOf(model)) {
    facts.push_back(
        {"Update", absl::StrFormat("%d, written %.0f s ago", update->number, update->age_seconds)});
  }
  out << FormatTable(std::move(facts)) << "\nInputs\n"
      << FormatTensors(model.inputs) << "\nOutputs\n"
      << FormatTensors(model.outputs);

  if (!model.properties.contains(kPlanProperty)) return absl::OkStatus();
  const absl::StatusOr<std::string> plan = FormatPlan(model.properties.at(kPlanProperty));
  if (plan.ok()) out << *plan;
  return plan.status();
}

Json TensorsToJson(const std::vector<TensorSpec>& tensors) {
  Json json = Json::array();
  for (const TensorSpec& tensor : tensors) {
    json.push_back(
        {{"name", tensor.name}, {"datatype", NameOf(tensor.datatype)}, {"shape", tensor.shape}});
  }
  return json;
}

absl::Status PrintJson(const ModelDescription& model, std::ostream& out) {
  Json json = {{"name", model.name},
               {"versions", model.versions},
               {"platform", model.platform},
               {"inputs", TensorsToJson(model.inputs)},
               {"outputs", TensorsToJson(model.outputs)}};
  if (const std::optional<Update> update = UpdateOf(model))
    json["update"] = {{"number", update->number}, {"age_seconds", update->age_seconds}};
  if (model.properties.contains(kPlanProperty)) {
    absl::StatusOr<Json> plan = ParsePlan(model.properties.at(kPlanProperty));
    if (!plan.ok()) return plan.status();
    json["plan"] = *std::move(plan);
  }
  // Escaping all but ASCII also keeps control characters off the terminal.
  out << json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
  return absl::OkStatus();
}

}  // namespace

absl::Status RunDescribe(const Client& client, const DescribeArguments& arguments,
                         std::ostream& out) {
  const absl::StatusOr<ModelDescription> model = client.Describe(arguments.model);
  if (!model.ok()) return model.status();
  return arguments.format == "json" ? PrintJson(*model, out) : PrintText(*model, out);
}

}  // namespace fenc::client
