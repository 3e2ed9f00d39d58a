// The way into fenc's engine: Engine::Load gives a Model, Model::Prepare a Call, and Call::Run the
// outputs.
//
//   const Engine engine;
//   const Model model = engine.Load("users.onnx").value();
//   const Tensor ids = Tensor::FromValues<int64_t>("user_id", {2}, {42, 7}).value();
//   const std::vector<Tensor> codes = model.Prepare({ids.view()}).value().Run().value();
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/model.h"
#include "engine/options.h"

namespace fenc {

class Runtime;
struct PlannedModel;

// Safe for any number of threads. Copies share their threads and memory pools, which last for as
// long as any copy or model does.
class Engine {
 public:
  // This starts no thread and does not touch the GPU, so the process may still fork.
  explicit Engine(const EngineOptions& options = {});

  // Opens the devices, which the first load does otherwise. It fails if the options ask for a GPU
  // and there is no usable one.
  absl::Status Start() const;

  // An ONNX file, with any external data beside it; a version's folder; or a model's folder, of
  // which it takes the version that a server would prefer. The model's fenc.yaml applies, but a
  // device in the engine's options overrides its device, and `outputs`, if there are any, its
  // outputs.
  absl::StatusOr<Model> Load(const std::filesystem::path& path,
                             const std::vector<std::string>& outputs = {}) const;

  // The contents of an ONNX file that has no external data.
  absl::StatusOr<Model> LoadBytes(std::string_view onnx, const TableOptions& tables = {}) const;

  // The rest is for fenc's own programs, which have the internal headers.

  explicit Engine(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}
  Runtime& runtime() const { return *runtime_; }

  // For a caller that has made the plan itself. A call whose inputs have `gpu_min_bytes` or more
  // goes to the GPU, whatever the cost model says.
  absl::StatusOr<Model> LoadPlanned(PlannedModel planned,
                                    std::optional<int64_t> gpu_min_bytes = {}) const;

 private:
  absl::StatusOr<Model> LoadPath(const std::filesystem::path& path,
                                 const std::vector<std::string>& outputs) const;
  absl::StatusOr<std::shared_ptr<LoadedModel>> Upload(PlannedModel planned,
                                                      std::optional<int64_t> gpu_min_bytes) const;

  std::shared_ptr<Runtime> runtime_;
};

}  // namespace fenc
