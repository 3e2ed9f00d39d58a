// The parts of the server that an inference passes through.
#pragma once

#include "server/batching/scheduler.h"
#include "server/models/repository.h"
#include "server/serving/admission.h"
#include "server/serving/regions.h"
#include "server/serving/tracer.h"

namespace fenc {

struct InferParts {
  Repository& repository;
  Scheduler& scheduler;
  Regions& regions;
  ServerObserver& observer;
  Admission& admission;
  Tracer* tracer = nullptr;
};

}  // namespace fenc
