// Reads an ONNX file, with its external data, into a Graph.
//
// libonnx supplies only the schema. Its checker and shape inference are not used, as they refuse
// files from any exporter newer than the library.
#pragma once

#include <filesystem>
#include <string_view>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/onnx/model_files.h"

namespace fenc {

// `admit` is asked for the memory that parsing takes, which a file's size does not tell.
absl::StatusOr<Graph> ImportOnnx(const std::filesystem::path& file, ModelFiles& files,
                                 const ModelFiles::Admit& admit = nullptr);

// From a file's contents. External data is refused, as there is no folder to find it in.
absl::StatusOr<Graph> ImportOnnxBytes(std::string_view onnx);

}  // namespace fenc
