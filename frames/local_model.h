// A model of this process's engine, for frames.
#pragma once

#include <string>

#include "engine/model.h"
#include "frames/row_model.h"

namespace fenc::frames {

class LocalModel final : public RowModel {
 public:
  explicit LocalModel(Model model);

  const Model& model() const { return model_; }
  const std::string& plan_json() const { return plan_json_; }

  const Schema& schema() const override { return schema_; }
  absl::StatusOr<std::vector<Tensor>> Run(const Block& block) const override;
  bool takes_offsets() const override;
  int threads() const override;
  int64_t block_cells() const override;
  void RunShares(int count, absl::FunctionRef<void(Share)> work) const override;

 private:
  Model model_;
  std::string plan_json_;
  Schema schema_;
};

}  // namespace fenc::frames
