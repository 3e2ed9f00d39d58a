#include "client/bench/report.h"

#include <array>
#include <utility>

#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

namespace fenc::client {
namespace {

std::array<std::pair<const char*, Tally::Seconds>, 6> Latencies(const Tally& tally) {
  return {{{"mean", tally.mean()},
           {"p50", tally.Quantile(0.5)},
           {"p90", tally.Quantile(0.9)},
           {"p99", tally.Quantile(0.99)},
           {"p999", tally.Quantile(0.999)},
           {"max", tally.max()}}};
}

double CallsPerSecond(const LoadResult& result) {
  const double seconds = result.elapsed.count();
  return seconds > 0 ? static_cast<double>(result.tally.successes()) / seconds : 0;
}

double RowsPerSecond(const BenchReport& report) {
  return CallsPerSecond(report.result) * static_cast<double>(report.request_rows);
}

}  // namespace

std::string ReportAsText(const BenchReport& report) {
  const auto& [rows, options, result] = report;
  std::string text = absl::StrFormat(
      "load        rows %d, concurrency %d, connections %d\n"
      "calls       %d in %.2f s\n"
      "throughput  %.1f calls/s, %.0f rows/s\n"
      "latency ms",
      rows, options.concurrency, options.connections, result.tally.successes(),
      result.elapsed.count(), CallsPerSecond(result), RowsPerSecond(report));
  for (const auto& [name, latency] : Latencies(result.tally)) {
    absl::StrAppendFormat(&text, "  %s %.3f", name, latency.count() * 1000);
  }
  absl::StrAppendFormat(&text, "\nerrors      %d", result.tally.errors());
  for (const auto& [code, count] : result.tally.errors_by_code()) {
    absl::StrAppendFormat(&text, "  %s %d", absl::StatusCodeToString(code), count);
  }
  if (options.rate > 0) absl::StrAppendFormat(&text, "\nunsent      %d", result.unsent);
  return text + "\n";
}

std::string ReportAsJson(const BenchReport& report) {
  using Json = nlohmann::ordered_json;
  const auto& [rows, options, result] = report;
  Json json = {{"rows", rows},
               {"concurrency", options.concurrency},
               {"connections", options.connections},
               {"calls", result.tally.successes()},
               {"errors", result.tally.errors()},
               {"unsent", result.unsent},
               {"seconds", result.elapsed.count()},
               {"calls_per_second", CallsPerSecond(result)},
               {"rows_per_second", RowsPerSecond(report)}};
  for (const auto& [name, latency] : Latencies(result.tally)) {
    json["latency_seconds"][name] = latency.count();
  }
  Json& errors = json["errors_by_code"] = Json::object();
  for (const auto& [code, count] : result.tally.errors_by_code()) {
    errors[absl::StatusCodeToString(code)] = count;
  }
  if (!errors.empty()) json["first_error"] = std::string(result.tally.first_error().message());
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace fenc::client
