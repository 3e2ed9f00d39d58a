// Sends each sampled request's spans to an OpenTelemetry collector.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/serving/tracer.h"

namespace fenc {

// Null unless OpenTelemetry's environment variables ask for traces.
absl::StatusOr<std::unique_ptr<Tracer>> StartTracing();

}  // namespace fenc
