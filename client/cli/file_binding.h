// Matches [NAME=]FILE arguments to a model's inputs and outputs.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/model.h"

namespace fenc::client {

struct FileBinding {
  TensorSpec tensor;
  std::string path;
};

// Every input must get exactly one file.
absl::StatusOr<std::vector<FileBinding>> BindInputs(const ModelDescription& model,
                                                    const std::vector<std::string>& arguments);

// Outputs may be left out, but no two may share a file.
absl::StatusOr<std::vector<FileBinding>> BindOutputs(const ModelDescription& model,
                                                     const std::vector<std::string>& arguments);

// Goes by the extension.
bool IsCsv(const std::string& path);

struct CsvBinding {
  std::vector<std::string> outputs;  // Empty for all of them.
  std::string path;
};

// A file of rows holds all the outputs, or with NAME= just that one.
absl::StatusOr<CsvBinding> BindCsv(const ModelDescription& model, const std::string& argument);

}  // namespace fenc::client
