// What a fenc server's plan says of a model's images. Other servers say nothing.
#pragma once

#include <map>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "client/image/options.h"
#include "client/model.h"

namespace fenc::client {

class ModelHints {
 public:
  static absl::StatusOr<ModelHints> Read(const ModelDescription& model);

  // Each gives the user's flags, completed from the model.
  ImageOptions ForInput(const std::string& name, ImageOptions flags) const;
  ImageOptions ForOutput(const std::string& name, ImageOptions flags,
                         const ImageOptions& input_flags) const;

 private:
  struct Port {
    std::optional<ImageLayout> layout;
    std::optional<double> white;
    std::string pixels_of;  // The input whose pixels an output holds, times `gain`.
    double gain = 1;
  };

  std::map<std::string, Port> inputs_;
  std::map<std::string, Port> outputs_;
  std::map<std::string, DataType> input_types_;
};

}  // namespace fenc::client
