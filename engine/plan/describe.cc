#include "engine/plan/describe.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "base/plan_text.h"
#include "base/quote.h"
#include "engine/plan/image_map.h"

namespace fenc {
namespace {

using Json = nlohmann::ordered_json;

Json ToJson(const StandIns& stand_ins) {
  Json list = Json::array();
  for (const std::optional<KeyValue>& value : stand_ins) {
    Json& entry = list.emplace_back(nullptr);
    if (!value) continue;
    if (const auto* integer = std::get_if<int64_t>(&*value)) entry = *integer;
    // JSON could carry other bytes only by changing them.
    if (const auto* text = std::get_if<std::string>(&*value); text && IsUtf8(*text)) entry = *text;
  }
  return list;
}

Json ToJson(const Plan& plan, const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    const PortHints& hints = port.hints;
    Json& json = list.emplace_back(Json{{"name", port.name}});
    if (!hints.columns.empty()) json["columns"] = hints.columns;
    if (!hints.null.empty()) json["null"] = ToJson(hints.null);
    if (!hints.empty_text.empty()) json["empty_text"] = ToJson(hints.empty_text);
    if (hints.offsets) json["offsets"] = plan.inputs[*hints.offsets].name;
    if (hints.has_last_offset) json["has_last_offset"] = *hints.has_last_offset;
    if (hints.holds_files) json["image_files"] = true;
    if (hints.layout) json["layout"] = hints.layout == ImageLayout::kChannelsLast ? "NHWC" : "NCHW";
    if (hints.white) json["white"] = *hints.white;
    if (!hints.pixels_of_input) continue;
    json["pixels_of"] = plan.inputs[*hints.pixels_of_input].name;
    json["gain"] = hints.gain;
  }
  return list;
}

void AddSteps(const Plan& plan, bool for_each_image, Json& steps) {
  for (const PlanNode& node : plan.nodes) {
    if (!plan.IsStep(node)) continue;
    Json step = {{"kind", node.operation->traits().kind}, {"device", NameOf(node.device)}};
    if (node.channels_last) step["layout"] = "NHWC";
    if (const char* library = node.operation->traits().library) step["library"] = library;
    if (for_each_image) step["for_each_image"] = true;
    step["nodes"] = node.names;
    steps.push_back(std::move(step));
    if (const ImageMap* map = node.operation->traits().image_map)
      AddSteps(map->body(), true, steps);
  }
}

void AddPlan(const Plan& plan, Json& model) {
  model["warnings"] = plan.warnings;
  AddSteps(plan, false, model["steps"]);
  for (const auto& [name, option, choices] : kImageSettings) {
    const std::optional<bool> set = plan.image_settings.*option;
    if (set || !plan.image_maps.empty()) model["images"][name] = choices[set == true ? 1 : 0];
  }
  model["inputs"] = ToJson(plan, plan.inputs);
  model["outputs"] = ToJson(plan, plan.outputs);
  if (!plan.defaults.empty()) model["inputs_with_defaults"] = plan.defaults;
  if (!plan.self_test.empty()) model["self_test"] = true;
  if (plan.update > 0) model["update"] = plan.update;
  model["row_wise"] = plan.row_wise;
  if (!plan.row_wise) model["why_not_row_wise"] = plan.why_not_row_wise;
  model["also_on_cpu"] = plan.also_on_cpu;
  model["fallbacks"] = Json::array();
  for (const Fallback& node : plan.fallbacks) {
    model["fallbacks"].push_back({{"node", node.name},
                                  {"operator", node.op_type},
                                  {"domain", node.domain},
                                  {"version", node.opset},
                                  {"reason", node.reason},
                                  {"runs_on", node.is_delegated ? "onnxruntime" : "cpu"}});
  }
  model["tables"] = Json::array();
  for (const PlanTable& table : plan.tables) {
    model["tables"].push_back({{"name", table.name},
                               {"feature", table.feature},
                               {"keys", table.keys},
                               {"key_type", NameOf(table.key_type)},
                               {"value_type", NameOf(table.value_type)},
                               {"index", NameOf(table.index)},
                               {"device", NameOf(table.device)},
                               {"bytes", table.bytes}});
    // Only a key that is cast from a float needs a stand-in for NaN. A bin's number does not.
    if (IsFloat(table.key_type) || table.stand_in_for_nan)
      model["tables"].back()["keyed_by_float"] = true;
  }
  const PerDevice<int64_t> memory = MemoryOf(plan);
  model["memory"] = {{"host_bytes", memory.cpu}, {"cuda_bytes", memory.cuda}};
}

void AddPlan(const Plan& plan, std::string& text) {
  for (const auto& [label, ports] : {std::pair("input", &plan.inputs), {"output", &plan.outputs}}) {
    for (const Port& port : *ports) {
      text += PlanLine(label, Quote(port.name) + " " + ToString(plan.TypeOf(port))) + "\n";
    }
  }
  Json model = {{"steps", Json::array()}};
  AddPlan(plan, model);
  for (const std::string& line : PlanLines(model, PlanDetail::kBrief)) text += line + "\n";
}

}  // namespace

std::string DescribeAsJson(std::span<const PlanSummary> models) {
  Json list = Json::array();
  for (const PlanSummary& summary : models) {
    Json model = {{"name", summary.name},
                  {"version", summary.version},
                  {"warnings", Json::array()},
                  {"steps", Json::array()}};
    if (summary.plan != nullptr) {
      AddPlan(*summary.plan, model);
    } else {
      model["error"] = summary.error;
    }
    list.push_back(std::move(model));
  }
  return Json{{"models", list}}.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::string DescribeAsText(std::span<const PlanSummary> models) {
  std::string text;
  for (const PlanSummary& summary : models) {
    absl::StrAppend(&text, "model ", Quote(summary.name), " version ", summary.version, "\n");
    if (summary.plan != nullptr) {
      AddPlan(*summary.plan, text);
    } else {
      text += PlanLine("error", summary.error) + "\n";
    }
  }
  return text;
}

}  // namespace fenc
