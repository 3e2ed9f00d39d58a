// Builds a table and looks keys up in it on the CPU, with no server and no model.

#include <array>
#include <cstdint>
#include <iostream>

#include "kernels/cpu/kernels.h"
#include "kernels/table/index.h"

int main() {
  const std::array<int64_t, 3> keys = {1001, 42, 7};
  const std::array<int64_t, 3> values = {0, 1, 2};
  const fenc::Table table =
      fenc::BuildTable({.keys = keys.data(), .values = values.data(), .size = keys.size()}).value();
  const fenc::Index index = fenc::BuildIndex(table, fenc::IndexKind::kHash).value();

  const std::array<int64_t, 4> queries = {7, 42, 5, 1001};
  std::array<int64_t, 4> results{};
  fenc::StepStatus status;
  fenc::cpu::Run(fenc::LookupStep{.count = queries.size(), .default_value = -1},
                 {.inputs = std::array<const void*, 1>{queries.data()},
                  .outputs = std::array<void*, 1>{results.data()},
                  .tables = {&index.view, 1},
                  .table_statuses = &status});

  for (const int64_t result : results) std::cout << result << ' ';
  std::cout << "with " << status.unknown_keys << " unknown\n";
}
