#include "client/cli/model_hints.h"

#include <cmath>
#include <cstdint>

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "client/cli/plan.h"

namespace fenc::client {
namespace {

using Json = nlohmann::ordered_json;

// Gains are products of rounded floats, such as 1/255.
bool IsNear(double value, double exact) { return std::abs(value / exact - 1) < 1e-4; }

}  // namespace

absl::StatusOr<ModelHints> ModelHints::Read(const ModelDescription& model) {
  ModelHints hints;
  if (!model.properties.contains(kPlanProperty)) return hints;
  FENC_ASSIGN_OR_RETURN(const Json plan, ParsePlan(model.properties.at(kPlanProperty)));
  const auto read = [](const Json& list, std::map<std::string, Port>& ports) {
    for (const Json& json : list) {
      Port& port = ports[json.at("name").get<std::string>()];
      port = {.pixels_of = json.value("pixels_of", ""), .gain = json.value("gain", 1.0)};
      if (json.value("layout", "") == "NHWC") port.layout = ImageLayout::kChannelsLast;
      if (json.value("layout", "") == "NCHW") port.layout = ImageLayout::kChannelsFirst;
      if (json.contains("white")) port.white = json.at("white").get<double>();
    }
  };
  try {
    for (const Json& version : plan.at("models")) {
      read(version.value("inputs", Json::array()), hints.inputs_);
      read(version.value("outputs", Json::array()), hints.outputs_);
    }
  } catch (const Json::exception& error) {
    return UnreadablePlanError(error.what());
  }
  for (const TensorSpec& input : model.inputs) hints.input_types_[input.name] = input.datatype;
  return hints;
}

ImageOptions ModelHints::ForInput(const std::string& name, ImageOptions flags) const {
  const auto port = inputs_.find(name);
  if (port == inputs_.end()) return flags;
  flags.model_layout = port->second.layout;
  if (!flags.white) flags.white = port->second.white;
  return flags;
}

ImageOptions ModelHints::ForOutput(const std::string& name, ImageOptions flags,
                                   const ImageOptions& input_flags) const {
  const auto found = outputs_.find(name);
  if (found == outputs_.end()) return flags;
  const Port& port = found->second;
  flags.model_layout = port.layout;
  const auto type = input_types_.find(port.pixels_of);
  if (flags.white || type == input_types_.end()) return flags;

  std::optional<double> source_white = ForInput(port.pixels_of, input_flags).white;
  if (type->second == DataType::kUint8) source_white = UINT8_MAX;
  if (type->second == DataType::kUint16) source_white = UINT16_MAX;
  if (!source_white) return flags;
  // Any other gain might be meant to brighten or darken the picture.
  for (const double white : {*source_white, 1.0, 255.0}) {
    if (IsNear(*source_white * port.gain, white)) flags.white = white;
  }
  return flags;
}

}  // namespace fenc::client
