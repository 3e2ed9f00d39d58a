#include "server/batching/scheduler.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "server/batching/run_batch.h"

namespace fenc {
namespace {

using std::chrono::microseconds;

// The cost model. docs/performance.md has the measurements that it is fitted to.
constexpr Cost kHandOff = microseconds(110);  // To a worker, and back.
constexpr Cost kGpuRoundTrip = microseconds(25);
constexpr Cost kGpuLaunch = microseconds(5);
constexpr Cost kWakingThePool = microseconds(300);
constexpr Cost kByteOverBus{0.015};
constexpr Cost kByteCopied{0.1};
constexpr double kColdStart = 2.4;       // A brief request runs on a core that has just woken.
constexpr double kShareOfHelpers = 0.7;  // Cores share their memory.

// gRPC's threads serve every connection, and spend about this long on a call as it is.
constexpr Cost kMostOnCallersThread = microseconds(200);
// Once calls wait for those threads, they do next to nothing but take calls in. The waiting then
// happens in the queue, which can merge, reorder, expire and refuse.
constexpr Cost kTransportIsBehind = microseconds(2000);
constexpr Cost kMostWhenBehind = microseconds(10);

int64_t AllInputBytes(const Request& request) {
  const Plan& plan = request.program->plan();
  int64_t bytes = 0;
  for (size_t i = 0; i < plan.inputs.size(); ++i)
    bytes += Product(request.signature.inputs[i]) * SizeOf(plan.TypeOf(plan.inputs[i]).dtype);
  return bytes;
}

// The request is bound for the GPU. Steps that are on the CPU even then count for neither side.
bool GpuIsSooner(const Request& request, int cores) {
  const Binding& binding = *request.binding;
  const Cost work = binding.cpu_cost.cuda;
  const Cost on_cpu = std::min(
      work * kColdStart, kHandOff + kWakingThePool + work / (1 + kShareOfHelpers * (cores - 1)));
  if (on_cpu <= kHandOff + kGpuRoundTrip) return false;
  const auto launches = std::ranges::count_if(
      binding.actions, [](const auto& action) { return std::holds_alternative<Launch>(action); });
  const int64_t bytes =
      std::reduce(binding.output_bytes.begin(), binding.output_bytes.end(), AllInputBytes(request));
  return kHandOff + kGpuRoundTrip + kGpuLaunch * launches + kByteOverBus * bytes < on_cpu;
}

bool IsBrief(const Request& request) {
  return !request.binding->uses_gpu() &&
         request.binding->cpu_cost.cpu +
                 kByteCopied * (AllInputBytes(request) + request.output_bytes) <=
             (request.waited > kTransportIsBehind ? kMostWhenBehind : kMostOnCallersThread);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const Backends& backends,
                                                             const SchedulerOptions& options) {
  std::unique_ptr<Scheduler> scheduler(new Scheduler(backends.cpu, options.cores));
  for (const Device device : kDevices) {
    if (backends[device] == nullptr) continue;
    FENC_ASSIGN_OR_RETURN(scheduler->workers_[device],
                          Workers::Start(device == Device::kCpu ? Backends{backends.cpu} : backends,
                                         options.workers[device], options.limits,
                                         device == Device::kCuda ? options.gpu_watchdog : nullptr));
  }
  return scheduler;
}

absl::Status Scheduler::Route(Request& request, const Routes& routes) const {
  FENC_RETURN_IF_ERROR(request.Bind(*routes.main));
  if (routes.on_cpu == nullptr || std::ranges::count(request.signature.memory, Memory::kGpu) > 0)
    return absl::OkStatus();
  const bool stays = routes.gpu_min_bytes ? AllInputBytes(request) >= *routes.gpu_min_bytes
                                          : GpuIsSooner(request, cores_);
  return stays ? absl::OkStatus() : request.Bind(*routes.on_cpu);
}

void Scheduler::Submit(std::unique_ptr<Request> request, const Routes& routes) {
  const Clock::duration delay = request->mergeable ? routes.max_queue_delay : Clock::duration{};
  if (delay > Clock::duration{} || !IsBrief(*request)) {
    const Device device = request->binding->uses_gpu() ? Device::kCuda : Device::kCpu;
    return workers_[device]->Submit(std::move(request), delay);
  }
  Batch alone;
  alone.push_back(std::move(request));
  // Without a GPU an executor holds next to nothing, and making one cannot fail.
  RunBatch(std::move(alone), **Executor::Create({cpu_}));
}

}  // namespace fenc
