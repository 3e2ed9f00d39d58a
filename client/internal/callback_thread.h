// The one thread on which the library calls its users back. They are promised that no two callbacks
// run at once, which gRPC's own pool of threads would not keep.
#pragma once

#include <functional>

#include <absl/time/time.h>

namespace fenc::client::internal {

// Tasks without a delay run in the order in which they were given. The thread starts on first use,
// and never ends, so that calls may outlive their client.
void RunOnCallbackThread(std::function<void()> task, absl::Duration delay = absl::ZeroDuration());

}  // namespace fenc::client::internal
