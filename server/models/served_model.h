// One loaded version of a model. A request holds it for as long as it runs.
#pragma once

#include <memory>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "server/batching/scheduler.h"
#include "server/models/observer.h"
#include "server/models/statistics.h"

namespace fenc {

struct ServedModel {
  const Plan& plan() const { return routes.main->plan(); }

  std::string name;
  std::string version;
  // A digest of what decides its answers: the model, its external data and its settings. It is the
  // same on every replica and after a restart.
  std::string fingerprint;
  Routes routes;
  mutable Statistics statistics;
  std::shared_ptr<ModelObserver> observer;
  std::string plan_json;
  // By name: the position in the plan.
  absl::flat_hash_map<std::string, int> inputs;
  absl::flat_hash_map<std::string, int> outputs;
};

}  // namespace fenc
