// Finds an order in which models fit a memory budget, if there is one.
//
// A load needs more at its peak than the model holds afterwards, so the order matters. With a
// budget of 100, a model that peaks at 90 and holds 47 must load before one that peaks at 36 and
// holds 19.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/repository/memory_budget.h"

namespace fenc {

class Packing {
 public:
  struct Item {
    std::string name;
    std::string version;
    int64_t peak_bytes = 0;  // On the host.
    PerDevice<int64_t> held;
  };

  explicit Packing(const PerDevice<int64_t>& bytes) : budget_{bytes} {}

  // RESOURCE_EXHAUSTED, with nothing added, if no order has room for it as well.
  absl::Status Add(const Item& item);

  const std::vector<Item>& in_load_order() const { return items_; }

 private:
  MemoryBudget budget_;
  std::vector<Item> items_;
};

}  // namespace fenc
