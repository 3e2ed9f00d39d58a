#include "base/plan_text.h"

#include <cstdint>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "base/quote.h"

namespace fenc {

std::string PlanLine(std::string_view label, std::string_view text) {
  return absl::StrFormat("  %-8s%s", label, text);
}

std::vector<std::string> PlanLines(const nlohmann::ordered_json& model, PlanDetail detail) {
  using Json = nlohmann::ordered_json;
  using Strings = std::vector<std::string>;
  const auto text = [](const Json& part, const char* key) {
    return part.at(key).get<std::string>();
  };
  const auto number = [](const Json& part, const char* key) { return part.at(key).get<int64_t>(); };
  const bool full = detail == PlanDetail::kFull;
  Strings lines;
  const auto add = [&](const char* label, const auto&... parts) {
    lines.push_back(PlanLine(label, absl::StrCat(parts...)));
  };
  for (const Json& step : model.at("steps")) {
    const Strings nodes = step.at("nodes");
    add("step", text(step, "kind"), " on ", text(step, "device"),
        step.contains("library") ? " by " + text(step, "library") : "",
        step.contains("layout") ? ", " + text(step, "layout") : "",
        step.contains("for_each_image") ? ", for each image" : "", ": ",
        full ? QuoteList(nodes, nodes.size()) : QuoteList(nodes));
  }
  for (const Json& table : model.at("tables")) {
    const std::string feature = text(table, "feature");
    add("table", Quote(text(table, "name")), " ", number(table, "keys"), " keys, ",
        text(table, "key_type"), " to ", text(table, "value_type"), ", ", text(table, "index"),
        " on ", text(table, "device"), ", ", number(table, "bytes"), " bytes",
        full && !feature.empty() ? ", for feature " + Quote(feature) : "");
  }
  if (model.contains("images")) {
    Strings settings;
    for (const auto& [name, choice] : model.at("images").items())
      settings.push_back(absl::StrCat(Printable(name), ": ", Printable(choice.get<std::string>())));
    add("images", absl::StrJoin(settings, ", "));
  }
  if (model.contains("inputs_with_defaults")) {
    add("default", "a request may also send ",
        QuoteList(model.at("inputs_with_defaults").get<Strings>()));
  }
  if (model.contains("update"))
    add("update", "its indexes were built with update ", number(model, "update"));
  if (model.contains("self_test")) add("test", "each load checks the answers for its stored rows");
  if (model.at("also_on_cpu")) add("route", "small requests run the same steps on the cpu");
  add("batch",
      model.at("row_wise") ? "row-wise, so requests may be merged"
                           : "not proved row-wise, so each request runs alone",
      model.contains("why_not_row_wise") ? ": " + text(model, "why_not_row_wise") : "");
  add("memory", number(model.at("memory"), "host_bytes"), " bytes on the host, ",
      number(model.at("memory"), "cuda_bytes"), " on the GPU");
  for (const std::string& warning : model.at("warnings").get<Strings>()) add("warning", warning);
  return lines;
}

}  // namespace fenc
