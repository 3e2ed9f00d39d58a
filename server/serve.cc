#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <future>
#include <thread>

#include <spdlog/spdlog.h>

#include "base/repeat.h"
#include "base/status.h"
#include "server/commands.h"
#include "server/http/http_server.h"
#include "server/telemetry/metrics_server.h"
#include "server/telemetry/traces.h"

namespace fenc {
namespace {

// Enough for one request's copies to overlap another's kernels.
constexpr int kGpuWorkers = 4;
constexpr Options::Seconds kTidyPeriod{1};
constexpr Options::Seconds kLongestSettling{1};
constexpr Options::Seconds kLongestLastLoad{2};
constexpr Options::Seconds kProbingPeriod{1};
constexpr Options::Seconds kKeepingPeriod{0.5};
constexpr Options::Seconds kTrimmingPeriod{5};

// Threads inherit the mask, so this must precede them all.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// With --exit-on-error, it ends early if a model that was held back at start-up turns out broken.
absl::Status Poll(const std::stop_token& stop, const Options& options, Repository& repository,
                  Health& health, bool has_been_ready) {
  absl::Status last_scan;
  absl::Status failure;
  std::stop_source done;
  const std::stop_callback on_stop(stop, [&] { done.request_stop(); });
  // With polling off, retired models still have to be freed.
  const bool polling = options.poll_period.count() > 0;
  Repeat(done.get_token(), polling ? options.poll_period : kTidyPeriod, [&] {
    const absl::Status scan = polling ? repository.Scan() : absl::OkStatus();
    if (!scan.ok() && scan != last_scan) {
      spdlog::error("{}; the loaded models go on serving", std::string(scan.message()));
    }
    last_scan = scan;
    const absl::Status loaded = repository.LoadPending(stop);
    if (!loaded.ok() && options.exit_on_error) {
      failure = loaded;
      done.request_stop();
    }
    health.Update();
    if (repository.Ready() && !std::exchange(has_been_ready, true)) spdlog::info("ready");
  });
  return failure;
}

absl::Status LoadAndPoll(const std::stop_token& stop, const Options& options,
                         Repository& repository, Health& health) {
  absl::Status status = repository.LoadPending(stop);
  if (status.ok() || !options.exit_on_error) {
    health.Update();
    const bool is_ready = repository.Ready();
    if (is_ready) {
      spdlog::info("ready");
    } else if (!stop.stop_requested()) {
      spdlog::warn("not ready: there is no model to serve, or one's files are still in motion");
    }
    status = Poll(stop, options, repository, health, is_ready);
  }
  if (status.ok()) return status;
  health.Drain();
  kill(getpid(), SIGINT);  // Wakes the main thread.
  return Annotate(status, "stopping (--exit-on-error=false would serve the other models)");
}

Repository::Settle SettleFor(Options::Seconds poll_period) {
  return std::chrono::ceil<Repository::Settle>(
      poll_period.count() > 0 ? std::min(poll_period, kLongestSettling) : kLongestSettling);
}

struct Listeners {
  // Each may wait for its calls in progress, so they stop side by side.
  void Stop() {
    const std::jthread other([this] { http.reset(); });
    rpc.reset();
  }

  std::unique_ptr<RpcServer> rpc;
  std::unique_ptr<HttpServer> http;
};

absl::StatusOr<Listeners> Listen(const Options& options, int cores, const ListenerParts& parts,
                                 const MetricsServer& metrics) {
  const auto at = [&](int port) { return ListenAddress{options.metrics.host, port}; };
  Listeners listeners;
  FENC_ASSIGN_OR_RETURN(listeners.rpc, RpcServer::Start(options.rpc, parts));
  if (options.http_port) {
    FENC_ASSIGN_OR_RETURN(listeners.http, HttpServer::Start(at(*options.http_port), cores, parts));
    spdlog::info("HTTP on {}", at(listeners.http->port()).ToString());
  }
  if (options.rpc.health_port)
    spdlog::info("health on {}", at(listeners.rpc->health_port()).ToString());
  spdlog::info("gRPC on {}, metrics on http://{}/metrics", at(listeners.rpc->port()).ToString(),
               at(metrics.port()).ToString());
  return listeners;
}

absl::Status RunUntilSignalled(const Options& options, sigset_t signals, const ListenerParts& parts,
                               Secrets& secrets, Listeners listeners) {
  Repository& repository = parts.infer.repository;
  Health& health = parts.health;
  std::promise<absl::Status> loaded;
  std::future<absl::Status> status = loaded.get_future();
  std::jthread loader([&](const std::stop_token& stop) {
    loaded.set_value(LoadAndPoll(stop, options, repository, health));
  });
  // On a thread of their own, updates go on while a large model loads.
  const std::jthread updater([&](const std::stop_token& stop) {
    if (options.poll_period.count() > 0)
      Repeat(stop, options.poll_period, [&] { repository.FollowUpdates(); });
  });
  // Apart from the loader, which may be busy for minutes, or stuck with the GPU.
  std::jthread keeper([&](const std::stop_token& stop) {
    Repeat(stop, kKeepingPeriod, [&] {
      health.Update();
      secrets.Reread(parts.infer.observer);
      if (const absl::Status taken = listeners.rpc->TakeCertificates(); !taken.ok())
        spdlog::error("gRPC keeps the earlier certificates: {}", std::string(taken.message()));
      listeners.rpc->EndStuckCalls();
    });
  });
  // gRPC receives messages into small blocks, which malloc keeps for ever after a burst.
  const std::jthread trimmer(
      [](const std::stop_token& stop) { Repeat(stop, kTrimmingPeriod, [] { malloc_trim(0); }); });
  int signal = 0;
  sigwait(&signals, &signal);
  health.Drain();
  // From here a Ctrl-C ends the process at once, even in the middle of a long load.
  sigdelset(&signals, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  loader.request_stop();
  if (signal == SIGTERM && options.drain_delay.count() > 0) {
    spdlog::info("not ready; serving for another {} s", options.drain_delay.count());
    std::this_thread::sleep_for(options.drain_delay);
  }
  if (!health.Live()) {
    spdlog::error("stopping at once, as the GPU cannot be waited for");
    std::_Exit(EXIT_FAILURE);
  }
  spdlog::info("stopping");
  keeper = {};
  listeners.Stop();
  const bool is_flushed = parts.infer.tracer == nullptr || parts.infer.tracer->Flush();
  // Every call has been answered, and a load cannot be interrupted.
  if (status.wait_for(kLongestLastLoad) != std::future_status::ready) std::_Exit(EXIT_SUCCESS);
  absl::Status result = status.get();
  if (is_flushed) return result;
  if (!result.ok()) spdlog::error("{}", std::string(result.message()));
  std::_Exit(result.ok() ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace

// Things stop in the reverse of the order in which they start here.
absl::Status Serve(const Options& options) {
  const sigset_t signals = BlockSignals();
  Secrets secrets(options.secrets);
  FENC_RETURN_IF_ERROR(secrets.ReadAtStart());
  FENC_ASSIGN_OR_RETURN(const std::unique_ptr<Tracer> tracer, StartTracing());
  FENC_ASSIGN_OR_RETURN(const Engine engine, StartEngine(options));
  const Backends& backends = engine.runtime().backends();
  const bool has_gpu = backends.cuda != nullptr;
  Watchdog watchdog(options.device_timeout);
  if (has_gpu) FENC_RETURN_IF_ERROR(watchdog.StartProbing(*backends.cuda, kProbingPeriod));

  const auto metrics = std::make_shared<Metrics>();
  Repository repository(options.repository,
                        Loader(options.PlanFor(has_gpu ? Device::kCuda : Device::kCpu), engine),
                        {BudgetOf(options, backends)}, SettleFor(options.poll_period),
                        options.exit_on_error, *metrics);
  FENC_RETURN_IF_ERROR(repository.Scan());
  Admission admission(options.limits);
  FENC_ASSIGN_OR_RETURN(const auto metrics_server,
                        MetricsServer::Start(options.metrics, metrics, admission, backends));
  Regions regions(options.shared_memory, backends);
  const PerDevice<int> workers{options.workers.value_or(engine.runtime().cores()),
                               options.workers.value_or(kGpuWorkers)};
  FENC_ASSIGN_OR_RETURN(const auto scheduler,
                        Scheduler::Create(backends, {workers, options.queue, &watchdog}));
  Health health([&] { return watchdog.Check(); }, [&] { return repository.Ready(); });
  const ListenerParts parts{{repository, *scheduler, regions, *metrics, admission, tracer.get()},
                            health,
                            secrets,
                            options.listeners};
  FENC_ASSIGN_OR_RETURN(Listeners listeners,
                        Listen(options, engine.runtime().cores(), parts, *metrics_server));
  return RunUntilSignalled(options, signals, parts, secrets, std::move(listeners));
}

}  // namespace fenc
