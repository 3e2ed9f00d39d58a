#include "server/protocol/metadata.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text_offsets.h"
#include "server/protocol/parameters.h"

namespace fenc {
namespace {

constexpr const char* kPlatform = "onnx_onnxv1";

// The protocol cannot say "any rank", so such a tensor is shown as a list.
void CopyShape(const TensorType& type, google::protobuf::RepeatedField<int64_t>& shape) {
  if (type.any_rank) shape.Add(kFreeDim);
  shape.Add(type.shape.begin(), type.shape.end());
}

void Fill(const Plan& plan, const Port& port,
          inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(port.name);
  tensor.set_datatype(NameOf(plan.TypeOf(port).dtype));
  CopyShape(plan.TypeOf(port), *tensor.mutable_shape());
}

template <typename ConfigTensor>
void Fill(const Plan& plan, const Port& port, ConfigTensor& tensor) {
  inference::DataType type{};
  if (!inference::DataType_Parse(absl::StrCat("TYPE_", NameOf(plan.TypeOf(port).dtype)), &type))
    type = inference::TYPE_STRING;  // The one that is spelled differently.
  tensor.set_name(port.name);
  tensor.set_data_type(type);
  CopyShape(plan.TypeOf(port), *tensor.mutable_dims());
}

void Fill(const Statistics::Tally& tally, inference::StatisticDuration& duration) {
  duration.set_count(tally.count);
  duration.set_ns(tally.time.count());
}

template <typename Message>
void FillCompute(const Statistics::ByStage& stages, Message& message) {
  Fill(stages[Stage::kGather], *message.mutable_compute_input());
  Fill(stages[Stage::kCompute], *message.mutable_compute_infer());
  Fill(stages[Stage::kEncode], *message.mutable_compute_output());
}

void Fill(const ServedModel& model, inference::ModelStatistics& statistics) {
  const Statistics::Totals totals = model.statistics.Read();
  statistics.set_name(model.name);
  statistics.set_version(model.version);
  statistics.set_last_inference(totals.last_request.time_since_epoch() /
                                std::chrono::milliseconds(1));
  statistics.set_inference_count(totals.rows);
  statistics.set_execution_count(totals.executions);
  inference::InferStatistics& requests = *statistics.mutable_inference_stats();
  Fill(totals.successes, *requests.mutable_success());
  Fill(totals.failures, *requests.mutable_fail());
  Fill(totals.requests[Stage::kQueue], *requests.mutable_queue());
  FillCompute(totals.requests, requests);
  for (const auto& [rows, stages] : totals.batches) {
    inference::InferBatchStatistics& batches = *statistics.add_batch_stats();
    batches.set_batch_size(rows);
    FillCompute(stages, batches);
  }
  const PerDevice<int64_t> memory = MemoryOf(model.plan());
  for (const Device device : kDevices) {
    if (memory[device] == 0) continue;
    inference::MemoryUsage& usage = *statistics.add_memory_usage();
    usage.set_type(device == Device::kCpu ? "CPU" : "GPU");
    usage.set_byte_size(memory[device]);
  }
}

template <typename Response, typename FillRest>
absl::Status List(const absl::StatusOr<Regions::Listing>& listing, Response& response,
                  FillRest&& fill_rest) {
  if (!listing.ok()) return listing.status();
  for (const auto& [name, region] : *listing) {
    auto& status = (*response.mutable_regions())[name];
    status.set_name(name);
    status.set_byte_size(region->size);
    fill_rest(*region, status);
  }
  return absl::OkStatus();
}

}  // namespace

void FillServerMetadata(const Regions* regions, inference::ServerMetadataResponse& metadata) {
  metadata.set_name("fenc");
  metadata.set_version(FENC_VERSION);
  for (const char* extension :
       {"model_configuration", "model_repository", "statistics", kTextOffsets})
    metadata.add_extensions(extension);
  if (regions == nullptr) return;
  if (regions->Offers(Regions::Kind::kSystem)) metadata.add_extensions("system_shared_memory");
  if (regions->Offers(Regions::Kind::kCuda)) metadata.add_extensions("cuda_shared_memory");
}

absl::Status FillMetadata(const Repository& repository,
                          const inference::ModelMetadataRequest& request,
                          inference::ModelMetadataResponse& metadata) {
  FENC_ASSIGN_OR_RETURN(const auto found, repository.Find(request.name(), request.version()));
  const ServedModel& model = *found;
  metadata.set_name(model.name);
  for (const auto& each :
       request.version().empty() ? repository.Serving(model.name) : Models{found})
    metadata.add_versions(each->version);
  metadata.set_platform(kPlatform);
  for (const Port& port : model.plan().inputs) Fill(model.plan(), port, *metadata.add_inputs());
  for (const Port& port : model.plan().outputs) Fill(model.plan(), port, *metadata.add_outputs());
  (*metadata.mutable_properties())["fenc.plan"] = model.plan_json;
  (*metadata.mutable_properties())["fenc.fingerprint"] = model.fingerprint;
  (*metadata.mutable_properties())[kTextOffsets] = "true";
  const UpdatePosition update = model.updates.state().position;
  (*metadata.mutable_properties())[kUpdate] = absl::StrCat(update.number);
  if (update.number > 0) {
    const std::chrono::duration<double> age = std::chrono::system_clock::now() - update.time;
    (*metadata.mutable_properties())["fenc.update_age_seconds"] = absl::StrCat(age.count());
  }
  return absl::OkStatus();
}

// max_batch_size stays 0, which means that the shapes are whole, batch axis included.
absl::Status FillConfig(const Repository& repository, const inference::ModelConfigRequest& request,
                        inference::ModelConfig& config) {
  FENC_ASSIGN_OR_RETURN(const auto found, repository.Find(request.name(), request.version()));
  const ServedModel& model = *found;
  config.set_name(model.name);
  config.set_platform(kPlatform);
  config.set_backend("fenc");
  for (const Port& port : model.plan().inputs) Fill(model.plan(), port, *config.add_input());
  for (const Port& port : model.plan().outputs) Fill(model.plan(), port, *config.add_output());
  if (!model.plan().row_wise) return absl::OkStatus();
  config.mutable_dynamic_batching()->set_max_queue_delay_microseconds(model.max_queue_delay /
                                                                      std::chrono::microseconds(1));
  return absl::OkStatus();
}

absl::Status FillStatistics(const Repository& repository,
                            const inference::ModelStatisticsRequest& request,
                            inference::ModelStatisticsResponse& response) {
  if (!request.name().empty())
    FENC_RETURN_IF_ERROR(repository.Find(request.name(), request.version()).status());
  for (const auto& model : repository.Serving(request.name())) {
    if (request.version().empty() || request.version() == model->version)
      Fill(*model, *response.add_model_stats());
  }
  return absl::OkStatus();
}

absl::Status FillIndex(const Repository& repository,
                       const inference::RepositoryIndexRequest& request,
                       inference::RepositoryIndexResponse& index) {
  if (!request.repository_name().empty())
    return Invalid("there is one repository; leave repository_name empty");
  for (const ModelStatus& status : repository.Index()) {
    if (request.ready() && status.state != "READY") continue;
    auto& model = *index.add_models();
    model.set_name(status.name);
    model.set_version(status.version);
    model.set_state(status.state);
    model.set_reason(status.reason);
  }
  return absl::OkStatus();
}

absl::Status ListRegions(const Regions& regions, const std::string& name,
                         inference::SystemSharedMemoryStatusResponse& response) {
  return List(regions.List(Regions::Kind::kSystem, name), response,
              [](const Region& region, auto& status) {
                status.set_key(region.key);
                status.set_offset(region.offset);
              });
}

absl::Status ListRegions(const Regions& regions, const std::string& name,
                         inference::CudaSharedMemoryStatusResponse& response) {
  return List(regions.List(Regions::Kind::kCuda, name), response,
              [](const Region& region, auto& status) { status.set_device_id(region.device_id); });
}

}  // namespace fenc
