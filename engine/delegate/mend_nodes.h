// Changes the nodes that go to ONNX Runtime, where it would not give the answer that fenc gives,
// would crash, or would depend on the host.
#pragma once

#include <absl/status/status.h>

#include "engine/graph/graph.h"
#include "engine/options.h"

namespace fenc {

// Fails for a node that cannot be mended.
absl::Status MendNodes(const TableOptions& tables, Graph& graph);

}  // namespace fenc
