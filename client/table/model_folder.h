// Writes a folder's model.onnx and its data files, whole or not at all.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/table/source.h"

namespace fenc::client {

// Makes `folder` if it must, and lists the tables on `out`. Nothing shows in or of the folder until
// the model is whole. Of runs that overlap, the last to finish wins.
absl::Status WriteModelFolder(const std::vector<TableSource>& sources, const std::string& folder,
                              std::ostream& out);

}  // namespace fenc::client
