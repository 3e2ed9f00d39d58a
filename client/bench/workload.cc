#include "client/bench/workload.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace fenc::client {
namespace {

// Whole cache lines suit every element type, and keep the slots from sharing one.
size_t Padded(size_t size) {
  constexpr size_t kCacheLine = 64;
  return std::max<size_t>((size + kCacheLine - 1) / kCacheLine, 1) * kCacheLine;
}

// Other rows may give longer text than the first request's.
size_t RoomFor(const Tensor& output) {
  constexpr size_t kSpareTextBytes = 4096;
  const size_t size = output.raw().size();
  return output.datatype() == DataType::kBytes ? 4 * size + kSpareTextBytes : size;
}

}  // namespace

Workload::Workload(Client client, std::string model, Dataset data)
    : client_(std::move(client)), model_(std::move(model)), data_(std::move(data)) {}

Workload::~Workload() {
  // This fails if the server has gone, and then its regions have gone too.
  for (const SystemMemory& memory : regions_) {
    client_.UnregisterSystemRegion(memory.region().name).IgnoreError();
  }
}

absl::Status Workload::UseSharedMemory(size_t slots) {
  FENC_RETURN_IF_ERROR(ShareInputs());
  return ShareOutputs(slots);
}

absl::Status Workload::AddRegion(size_t size) {
  FENC_ASSIGN_OR_RETURN(SystemMemory memory, SystemMemory::Create(Padded(size)));
  FENC_RETURN_IF_ERROR(client_.RegisterSystemRegion(memory.region()));
  regions_.push_back(std::move(memory));
  return absl::OkStatus();
}

absl::Status Workload::ShareInputs() {
  size_t size = 0;
  for (size_t i = 0; i < request_count(); ++i) {
    FENC_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, data_.Inputs(i));
    for (const Tensor& input : inputs) size += Padded(input.raw().size());
  }
  FENC_RETURN_IF_ERROR(AddRegion(size));
  const SystemMemory& memory = regions_.back();
  shared_inputs_.resize(request_count());
  for (size_t i = 0, offset = 0; i < request_count(); ++i) {
    FENC_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, data_.Inputs(i));
    for (const Tensor& input : inputs) {
      input.raw().copy(memory.bytes().data() + offset, input.raw().size());
      shared_inputs_[i].push_back({{input.name(), input.datatype(), input.shape()},
                                   memory.Range(offset, input.raw().size())});
      offset += Padded(input.raw().size());
    }
  }
  return absl::OkStatus();
}

absl::Status Workload::ShareOutputs(size_t slots) {
  FENC_ASSIGN_OR_RETURN(const InferRequest request, Request(0));
  FENC_ASSIGN_OR_RETURN(const InferResult result, client_.Infer(request));
  for (const Tensor& output : result.outputs) slot_bytes_ += Padded(RoomFor(output));
  FENC_RETURN_IF_ERROR(AddRegion(slots * slot_bytes_));
  size_t offset = 0;
  for (const Tensor& output : result.outputs) {
    const size_t room = Padded(RoomFor(output));
    first_slot_.push_back({output.name(), regions_.back().Range(offset, room)});
    offset += room;
  }
  return absl::OkStatus();
}

absl::Status Workload::Check() const {
  FENC_ASSIGN_OR_RETURN(InferRequest request, Request(0));
  request.outputs = Outputs(0);
  return client_.Infer(request).status();
}

absl::StatusOr<InferRequest> Workload::Request(size_t index) const {
  InferRequest request{.model = {model_}};
  if (shared_inputs_.empty()) {
    FENC_ASSIGN_OR_RETURN(request.inputs, data_.Inputs(index));
  } else {
    request.shared_inputs = shared_inputs_[index];
  }
  return request;
}

std::vector<RequestedOutput> Workload::Outputs(size_t slot) const {
  std::vector<RequestedOutput> outputs = first_slot_;
  for (RequestedOutput& output : outputs) output.destination->offset += slot * slot_bytes_;
  return outputs;
}

}  // namespace fenc::client
