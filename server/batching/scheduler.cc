#include "server/batching/scheduler.h"

#include "base/status.h"
#include "server/batching/run_batch.h"

namespace fenc {
namespace {

using std::chrono::microseconds;

// gRPC's threads serve every connection, and spend about this long on a call as it is.
constexpr Cost kMaxOnCallersThread = microseconds(200);
// Once calls wait for those threads, they do next to nothing but take calls in. The waiting then
// happens in the queue, which can merge, reorder, expire and refuse.
constexpr Cost kTransportIsBehind = microseconds(2000);
constexpr Cost kMaxWhenBehind = microseconds(10);

bool IsBrief(const Request& request) {
  const Call& call = request.call();
  return call.device() == Device::kCpu &&
         call.cpu_cost().cpu + CostOfCopying(call.input_bytes() + request.output_bytes) <=
             (request.waited > kTransportIsBehind ? kMaxWhenBehind : kMaxOnCallersThread);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const Backends& backends,
                                                             const SchedulerOptions& options) {
  std::unique_ptr<Scheduler> scheduler(new Scheduler(backends.cpu));
  for (const Device device : kDevices) {
    if (backends[device] == nullptr) continue;
    FENC_ASSIGN_OR_RETURN(scheduler->workers_[device],
                          Workers::Start(device == Device::kCpu ? Backends{backends.cpu} : backends,
                                         options.workers[device], options.limits,
                                         device == Device::kCuda ? options.gpu_watchdog : nullptr));
  }
  return scheduler;
}

void Scheduler::Submit(std::unique_ptr<Request> request, Clock::duration max_queue_delay) {
  const Clock::duration delay = request->mergeable ? max_queue_delay : Clock::duration{};
  if (delay > Clock::duration{} || !IsBrief(*request)) {
    const Device device = request->call().device();
    return workers_[device]->Submit(std::move(request), delay);
  }
  Batch alone;
  alone.push_back(std::move(request));
  // Without a GPU an executor holds next to nothing, and making one cannot fail.
  RunBatch(std::move(alone), **Executor::Create({cpu_}));
}

}  // namespace fenc
