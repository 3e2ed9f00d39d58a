// One model's running totals, as Triton's statistics extension reports them.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>

#include "server/models/observer.h"

namespace fenc {

// Safe for any number of threads.
class Statistics {
 public:
  struct Tally {
    void Add(RequestReport::Seconds took) {
      ++count;
      time += std::chrono::ceil<std::chrono::nanoseconds>(took);
    }

    uint64_t count = 0;
    std::chrono::nanoseconds time{};
  };

  struct ByStage {
    void Add(const RequestReport& report);
    const Tally& operator[](Stage stage) const { return tallies[static_cast<size_t>(stage)]; }

    std::array<Tally, kStageNames.size()> tallies;
  };

  // Failures count in `failures` alone.
  struct Totals {
    std::chrono::system_clock::time_point last_request;
    uint64_t rows = 0;
    uint64_t executions = 0;
    Tally successes;
    Tally failures;
    ByStage requests;
    std::map<int64_t, ByStage> batches;  // By rows.
  };

  void Add(const RequestReport& report);
  Totals Read() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace fenc
