// The made-up rows that an exporter has stored in a model, with their right answers. The format is
// in docs/exporting.md.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor.h"

namespace fenc {

class SelfTest {
 public:
  static absl::StatusOr<SelfTest> Parse(std::string_view json);

  std::vector<TensorView> inputs() const;

  // Names the first element that is not as it was stored.
  absl::Status Compare(std::span<const Tensor> outputs) const;

 private:
  struct Expected {
    Tensor elements;  // The first, and every `step`th after it.
    std::vector<int64_t> shape;
    int64_t step = 1;
    std::vector<double> tolerances;  // One for all, or one for each.
  };

  static absl::Status Compare(const Expected& expected, const Tensor& actual);

  std::vector<Tensor> inputs_;
  std::vector<Expected> outputs_;
};

}  // namespace fenc
