// One loaded version of a model. A request holds it for as long as it runs.
#pragma once

#include <memory>
#include <string>

#include "engine/model.h"
#include "engine/updates/follower.h"
#include "server/batching/request.h"
#include "server/models/observer.h"
#include "server/models/statistics.h"

namespace fenc {

struct ServedModel {
  explicit ServedModel(Model loaded, UpdateLog log = {})
      : model(std::move(loaded)), updates(model, std::move(log)) {}

  const Plan& plan() const { return model.plan(); }

  Model model;
  mutable UpdateFollower updates;
  std::string name;
  std::string version;
  // A digest of what decides its answers: the model, its external data and its settings. It is the
  // same on every replica and after a restart.
  std::string fingerprint;
  Clock::duration max_queue_delay{};
  mutable Statistics statistics;
  std::shared_ptr<ModelObserver> observer;
  std::string plan_json;
};

}  // namespace fenc
