// A model that is ready to run, with its tables on their devices.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include "base/tensor.h"
#include "base/tensor_type.h"
#include "engine/call.h"
#include "engine/options.h"

namespace fenc {

class Runtime;
struct ModelOrigin;
struct Plan;

// An input or output, as the model declares it.
struct TensorInfo {
  std::string name;
  TensorType type;
};

// Safe for any number of threads. Copies share the tables.
class Model {
 public:
  std::span<const TensorInfo> inputs() const;
  std::span<const TensorInfo> outputs() const;

  // What its user should hear of, such as a node that has no GPU kernel.
  std::span<const std::string> warnings() const;

  // How many keys each feature's tables have not known, in all the calls that have succeeded. A
  // table whose keys come from several inputs goes by its node's name.
  std::map<std::string, int64_t> unknown_keys() const;

  // Checks the inputs' names, types and sizes, chooses a device, and works out the outputs' shapes.
  // The inputs may come in any order. Their data must stay in place until the call has run.
  absl::StatusOr<Call> Prepare(absl::Span<const TensorView> inputs,
                               const CallOptions& options = {}) const;

  // Runs a made-up call on each device, so that the first real one is no slower than the rest. The
  // model may well refuse that call, so only a fault of the device is an error.
  absl::Status WarmUp() const;

  // For fenc's own programs.
  const Plan& plan() const;
  const ModelOrigin& origin() const;
  Runtime& runtime() const;

 private:
  friend class CallBuilder;
  friend class Engine;
  friend class Overlay;

  explicit Model(std::shared_ptr<const LoadedModel> loaded) : loaded_(std::move(loaded)) {}

  absl::StatusOr<Call> Prepare(absl::Span<const TensorView> inputs, const CallOptions& options,
                               std::optional<Device> preferred) const;
  // The devices that it has a program for.
  std::vector<Device> devices() const;
  // Fails if the model has stored rows, and gives other answers for them on any device.
  absl::Status RunSelfTest() const;

  std::shared_ptr<const LoadedModel> loaded_;
};

}  // namespace fenc
