#include "client/cli/bench_command.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <utility>

#include <absl/strings/str_format.h>

#include "base/status.h"
#include "client/bench/load.h"
#include "client/bench/report.h"
#include "client/bench/workload.h"
#include "client/cli/bench_inputs.h"
#include "client/internal/address.h"

namespace fenc::client {
namespace {

constexpr size_t kDefaultMaxConnections = 16;
constexpr size_t kDefaultOutstandingCalls = 64;

// While it lives, a signal to end the command only sets a flag, so that shared memory is released.
class StopSignals {
 public:
  StopSignals() {
    received = false;
    for (auto& [number, previous] : handlers_) {
      previous = std::signal(number, [](int) { received = true; });
      // As under nohup.
      if (previous == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (const auto& [number, previous] : handlers_) std::signal(number, previous);
  }

  static inline std::atomic<bool> received = false;

 private:
  std::array<std::pair<int, void (*)(int)>, 3> handlers_ = {
      {{SIGINT, nullptr}, {SIGTERM, nullptr}, {SIGHUP, nullptr}}};
};

absl::StatusOr<LoadOptions> ChooseLoad(const BenchArguments& arguments, size_t addresses) {
  LoadOptions load{.concurrency = arguments.concurrency,
                   .connections = arguments.connections,
                   .rate = arguments.rate,
                   .warmup = Tally::Seconds(arguments.warmup_seconds),
                   .duration = Tally::Seconds(arguments.seconds),
                   .streaming = arguments.streaming,
                   .retry = arguments.retry};
  if (load.concurrency == 0) {
    load.concurrency =
        std::max({load.rate > 0 ? kDefaultOutstandingCalls : 1, load.connections, addresses});
  }
  if (load.connections == 0) {
    load.connections = std::min(load.concurrency, std::max(kDefaultMaxConnections, addresses));
  }
  if (load.connections > load.concurrency) {
    return Invalid("--concurrency ", load.concurrency, " cannot keep --connections ",
                   load.connections, " busy; raise it");
  }
  if (load.connections < addresses) {
    return Invalid(addresses, " addresses need --concurrency and --connections of ", addresses,
                   " or more");
  }
  return load;
}

absl::StatusOr<LoadResult> Measure(const Client& client, const BenchArguments& arguments,
                                   Dataset data, const LoadOptions& load) {
  const StopSignals signals;
  Workload workload(client, arguments.model, std::move(data));
  if (!arguments.shared_memory.empty())
    FENC_RETURN_IF_ERROR(workload.UseSharedMemory(load.concurrency));
  FENC_RETURN_IF_ERROR(workload.Check());
  return RunLoad(client.options(), workload, load, StopSignals::received);
}

}  // namespace

absl::Status RunBench(const Client& client, const BenchArguments& arguments, std::ostream& out) {
  FENC_ASSIGN_OR_RETURN(const auto addresses, internal::ParseAddresses(client.options().address));
  FENC_ASSIGN_OR_RETURN(const LoadOptions load, ChooseLoad(arguments, addresses.size()));
  FENC_ASSIGN_OR_RETURN(const ModelDescription model, client.Describe({arguments.model}));
  FENC_ASSIGN_OR_RETURN(Dataset data, BenchInputs(model, arguments));
  BenchReport report{.request_rows = data.request_rows(), .options = load};
  FENC_ASSIGN_OR_RETURN(report.result, Measure(client, arguments, std::move(data), load));
  out << (arguments.format == "json" ? ReportAsJson(report) : ReportAsText(report)) << std::flush;

  const Tally& tally = report.result.tally;
  if (tally.errors() > 0) {
    return {tally.first_error().code(),
            absl::StrFormat("%d calls failed; the first: %s", tally.errors(),
                            tally.first_error().message())};
  }
  if (StopSignals::received) return absl::CancelledError("interrupted before --seconds had passed");
  return absl::OkStatus();
}

}  // namespace fenc::client
