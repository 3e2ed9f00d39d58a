// Prepares a call from tensors in the form that tests make them.
#pragma once

#include <vector>

#include "base/text.h"
#include "engine/graph/literal.h"
#include "engine/model.h"

namespace fenc {

// The inputs are in the model's order. Their strings are copied into `kept`, which like them must
// outlive the call.
inline absl::StatusOr<Call> PrepareWith(const Model& model, const std::vector<Literal>& inputs,
                                        std::vector<HostBuffer>& kept,
                                        const CallOptions& options = {}) {
  std::vector<TensorView> views;
  for (const Literal& input : inputs) {
    HostBuffer data = input.data;
    if (input.type.dtype == DataType::kBytes) {
      const std::span<const Text> texts(data.data<Text>(), input.size());
      data = kept.emplace_back(JoinTexts(texts, BytesOfTexts(texts)).value());
    }
    views.push_back({model.inputs()[views.size()].name, input.type.dtype, input.type.shape,
                     data.data(), data.size()});
  }
  return model.Prepare(views, options);
}

}  // namespace fenc
