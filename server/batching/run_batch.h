// Runs requests as one: gathers their inputs, executes, and deals the outputs out.
#pragma once

#include "server/batching/request.h"

namespace fenc {

// Completes every request, of which all must merge with the first. Those that are no longer wanted
// are dropped. If the rest fail together they run again one by one, so a bad one fails alone.
void RunBatch(Batch batch, Executor& executor);

}  // namespace fenc
