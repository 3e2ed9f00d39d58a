// The parts of the server that an inference passes through.
#pragma once

#include "server/batching/scheduler.h"
#include "server/models/repository.h"
#include "server/rpc/admission.h"
#include "server/rpc/regions.h"

namespace fenc {

struct InferParts {
  Repository& repository;
  Scheduler& scheduler;
  Regions& regions;
  ServerObserver& observer;
  Admission& admission;
};

}  // namespace fenc
