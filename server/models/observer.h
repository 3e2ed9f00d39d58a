// What the server tells whoever keeps its metrics.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <absl/status/status.h>

#include "engine/plan/plan.h"

namespace fenc {

// The parts of a request's time in the server, in order.
enum class Stage { kDecode, kQueue, kGather, kCompute, kEncode };
inline constexpr std::array kStageNames = {"decode", "queue", "gather", "compute", "encode"};

struct RequestReport {
  using Seconds = std::chrono::duration<double>;

  absl::StatusCode code = absl::StatusCode::kOk;
  Seconds total{};
  std::array<std::optional<Seconds>, kStageNames.size()> stages;  // Those that it finished.
  std::optional<Device> device;                                   // If its steps ran.
  int64_t rows = 0;
  std::optional<int64_t> batch_rows;  // For the first of the requests that ran together.
  // By table; both are empty if its steps did not run.
  std::span<const int64_t> keys;
  std::span<const int64_t> unknown_keys;
};

// Lives as long as one loaded version of a model. Any thread may call it.
class ModelObserver {
 public:
  virtual ~ModelObserver() = default;

  virtual void RequestArrived() = 0;
  // With the last update that its tables have, whenever that may have changed.
  virtual void TablesUpdated(int64_t number, std::chrono::system_clock::time_point written) = 0;
  // Called before the reply is sent.
  virtual void RequestFinished(const RequestReport& report) = 0;
};

class ServerObserver {
 public:
  virtual ~ServerObserver() = default;

  virtual std::shared_ptr<ModelObserver> ModelLoaded(const std::string& name,
                                                     const std::string& version,
                                                     const Plan& plan) = 0;
  // The version counts as failing for as long as the result lives.
  virtual std::shared_ptr<void> LoadFailed(const std::string& name, const std::string& version,
                                           absl::StatusCode code) = 0;
  // A request named no model that is being served.
  virtual void RequestUnrouted(absl::StatusCode code) = 0;
  // How many calls are held up in gRPC and in its sockets, where their models are not yet known.
  virtual void BacklogMeasured(int64_t calls) = 0;
  // False for files that cannot be used, so that earlier ones are still in force.
  virtual void SecretsReread(bool tokens_ok, bool certificates_ok) = 0;
};

}  // namespace fenc
