// Changes the nodes that go to ONNX Runtime, where it would not give the answer that fenc gives,
// would crash, or would depend on the host.
#pragma once

#include <absl/status/status.h>

#include "engine/graph/graph.h"
#include "engine/options.h"

namespace fenc {

// An operator that fenc adds to ONNX Runtime. It takes a dividend and a divisor and gives the
// divisor, but fails where a division of integers would trap.
inline constexpr char kOwnDomain[] = "fenc";
inline constexpr char kCheckDivisor[] = "CheckDivisor";

// Fails for a node that cannot be mended.
absl::Status MendNodes(const TableOptions& tables, Graph& graph);

}  // namespace fenc
