// What a fenc server's plan says of a model's rows, missing values and images.
// Other servers say nothing.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/columns.h"
#include "client/image/options.h"
#include "client/model.h"

namespace fenc::client {

class ModelHints {
 public:
  static absl::StatusOr<ModelHints> Read(const ModelDescription& model);

  // Fills in the stand-ins, and which columns hold keys.
  void Complete(InputColumns& columns) const;

  // Whether a row's outputs might depend on the other rows of its batch.
  bool may_mix_rows() const { return may_mix_rows_; }

  // Each gives the user's flags, completed from the model.
  ImageOptions ForInput(const std::string& name, ImageOptions flags) const;
  ImageOptions ForOutput(const std::string& name, ImageOptions flags,
                         const ImageOptions& input_flags) const;

 private:
  struct Port {
    std::vector<std::optional<std::string>> stand_ins;  // One for each column, or one for all.
    std::optional<ImageLayout> layout;
    std::optional<double> white;
    std::string pixels_of;  // The input whose pixels an output holds, times `gain`.
    double gain = 1;
  };

  std::map<std::string, Port> inputs_;
  std::map<std::string, Port> outputs_;
  std::map<std::string, DataType> input_types_;
  // Floats that tables look up, such as "id" or "X[3]". An empty name may be any of them.
  std::set<std::string> float_key_features_;
  bool may_mix_rows_ = false;
};

}  // namespace fenc::client
