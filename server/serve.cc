#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include <spdlog/spdlog.h>

#include "kernels/core/status_macros.h"
#include "kernels/table/cores.h"
#include "server/commands.h"
#include "server/metrics/metrics_server.h"

namespace fenc {
namespace {

// Enough for one request's copies to overlap another's kernels.
constexpr int kGpuWorkers = 4;
constexpr Options::Seconds kTidyPeriod{1};

// Threads inherit the mask, so this must precede them all.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void Poll(const std::stop_token& stop, Options::Seconds period, Repository& repository,
          RpcServer& rpc) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  absl::Status last_scan;
  // With polling off, retired models still have to be freed.
  const bool polling = period.count() > 0;
  while (!sleeper.wait_for(lock, stop, polling ? period : kTidyPeriod,
                           [&] { return stop.stop_requested(); })) {
    const absl::Status scan = polling ? repository.Scan() : absl::OkStatus();
    if (!scan.ok() && scan != last_scan) {
      spdlog::error("{}; the loaded models go on serving", std::string(scan.message()));
    }
    last_scan = scan;
    repository.LoadPending(stop).IgnoreError();  // Logged, and shown in the index.
    rpc.UpdateReadiness();
  }
}

absl::Status LoadAndPoll(const std::stop_token& stop, const Options& options,
                         Repository& repository, RpcServer& rpc) {
  absl::Status status = repository.LoadPending(stop);
  if (!status.ok() && options.exit_on_error) {
    kill(getpid(), SIGINT);  // Wakes the main thread.
    return Annotate(status, "stopping (--exit-on-error=false would serve the other models)");
  }
  rpc.UpdateReadiness();
  if (repository.Ready()) {
    spdlog::info("ready");
  } else if (!stop.stop_requested()) {
    spdlog::warn("not ready: there is no model to serve");
  }
  Poll(stop, options.poll_period, repository, rpc);
  return absl::OkStatus();
}

}  // namespace

// Things stop in the reverse of the order in which they start here.
absl::Status Serve(const Options& options) {
  sigset_t signals = BlockSignals();
  FENC_ASSIGN_OR_RETURN(const Backends backends, OpenBackends(options));
  const bool has_gpu = backends.cuda != nullptr;

  const auto metrics = std::make_shared<Metrics>();
  Repository repository(options.repository, options.PlanFor(has_gpu ? Device::kCuda : Device::kCpu),
                        backends, *metrics);
  FENC_RETURN_IF_ERROR(repository.Scan());
  FENC_ASSIGN_OR_RETURN(const auto metrics_server, MetricsServer::Start(options.metrics, metrics));
  Regions regions(options.shared_memory, backends);
  const int cores = AvailableCores();
  const PerDevice<int> workers{options.workers.value_or(cores),
                               options.workers.value_or(kGpuWorkers)};
  FENC_ASSIGN_OR_RETURN(const auto scheduler, Scheduler::Create(backends, {cores, workers}));
  FENC_ASSIGN_OR_RETURN(const auto rpc,
                        RpcServer::Start(options.rpc, repository, *scheduler, regions, *metrics));
  const std::string& host = options.metrics.host;
  spdlog::info("gRPC on {}, metrics on http://{}/metrics",
               ListenAddress{host, rpc->port()}.ToString(),
               ListenAddress{host, metrics_server->port()}.ToString());

  absl::Status status;
  std::jthread loader(
      [&](const std::stop_token& stop) { status = LoadAndPoll(stop, options, repository, *rpc); });
  int signal = 0;
  sigwait(&signals, &signal);
  rpc->Drain();
  // From here a Ctrl-C ends the process at once, even in the middle of a long load.
  sigdelset(&signals, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  loader.request_stop();
  if (signal == SIGTERM && options.drain_delay.count() > 0) {
    spdlog::info("not ready; serving for another {} s", options.drain_delay.count());
    std::this_thread::sleep_for(options.drain_delay);
  }
  loader.join();
  if (status.ok()) spdlog::info("stopping");
  return status;
}

}  // namespace fenc
