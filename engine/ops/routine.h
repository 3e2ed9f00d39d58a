// Work that is no step: it runs as a whole on the host, and makes its own tensors. That suits
// another library, and anything that makes strings.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/ops/operation.h"

namespace fenc {

// Whoever a job is for. It bounds the work whose time and memory are not known beforehand.
class Supervisor {
 public:
  // An error ends the work.
  virtual absl::Status CheckWanted() = 0;
  // Asked each time that the job's routines come to hold more than before.
  virtual absl::Status Hold(int64_t total_bytes) = 0;

 protected:
  ~Supervisor() = default;
};

// Counts the memory of one job's routines. Safe for any number of threads, and it asks its
// supervisor only now and then, on one at a time.
class Allowance {
 public:
  // Without a supervisor it refuses nothing.
  explicit Allowance(Supervisor* supervisor) : supervisor_(supervisor) {}

  // Work that allocates nothing cannot go on for long, so this is also where work is stopped.
  absl::Status Take(int64_t bytes);
  void GiveBack(int64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  Supervisor* const supervisor_;
  std::mutex mutex_;
  int64_t used_ = 0;
  int64_t granted_ = 0;
  Clock::time_point last_asked_ = Clock::now();
};

class Routine : public Operation {
 public:
  // The inputs' data is the caller's. What the results hold stays taken from the allowance.
  virtual absl::StatusOr<std::vector<Literal>> Run(std::span<const Literal> inputs,
                                                   Allowance& allowance) const = 0;

  // An estimate, for one core.
  virtual double Nanoseconds(const Operands& inputs) const = 0;

  // Whether its outputs' sizes are known only once it has run. They are then the model's outputs,
  // which nothing else reads, and Infer gives only what is known at load.
  virtual bool has_late_outputs() const { return false; }

  // The memory that it holds for as long as its model is loaded.
  virtual int64_t held_bytes() const { return 0; }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const final { return Infer(inputs); }
  // The binder makes an action of it, and no step.
  Lowering Lower(const Operands& /*inputs*/, const Types& /*outputs*/) const final { return {}; }
};

}  // namespace fenc
