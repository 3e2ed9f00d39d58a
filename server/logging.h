// The log, on stderr: a line for each event, as text or as JSON.
#pragma once

namespace fenc {

// gRPC's own messages go the same way.
void StartLogging(bool as_json);

}  // namespace fenc
