// `fenc infer`: runs a model on arrays, images or rows from files and saves its outputs.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/client.h"
#include "client/image/options.h"
#include "client/rows/row_stream.h"

namespace fenc::client {

struct InferArguments {
  ModelId model;
  std::vector<std::string> inputs;   // Each is [NAME=]FILE.
  std::vector<std::string> outputs;  // Likewise.
  RowOptions rows;                   // For CSV files.
  bool across_updates = false;
  ImageOptions input_images;
  ImageOptions output_images;
};

absl::Status RunInfer(const Client& client, const InferArguments& arguments);

}  // namespace fenc::client
