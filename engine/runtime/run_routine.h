// Runs a binding's CallRoutine action.
#pragma once

#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/ops/routine.h"
#include "engine/plan/binding.h"
#include "engine/runtime/backend.h"

namespace fenc {

// `inputs` and `outputs` are the addresses of the action's locations. It gives the tensors that
// must outlive the job: late outputs, in order, or else whatever strings the outputs point to.
absl::StatusOr<std::vector<Literal>> RunRoutine(const CallRoutine& call,
                                                std::span<void* const> inputs,
                                                std::span<void* const> outputs, Backend& cpu,
                                                bool on_one_thread, Allowance& allowance);

}  // namespace fenc
