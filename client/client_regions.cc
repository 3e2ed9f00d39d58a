// The methods of Client that register shared memory.

#include <algorithm>

#include "base/status.h"
#include "client/client.h"
#include "client/internal/connection.h"
#include "proto/shared_memory.pb.h"

namespace fenc::client {
namespace {

template <typename Request>
absl::StatusOr<Request> RequestNaming(const std::string& region) {
  if (region.empty()) return Invalid("a shared-memory region needs a name");
  Request request;
  request.set_name(region);
  return request;
}

}  // namespace

absl::Status Client::RegisterSystemRegion(const SystemRegion& region,
                                          const CallOptions& options) const {
  FENC_ASSIGN_OR_RETURN(auto request,
                        RequestNaming<inference::SystemSharedMemoryRegisterRequest>(region.name));
  request.set_key(region.key);
  request.set_offset(region.offset);
  request.set_byte_size(region.size);
  inference::SystemSharedMemoryRegisterResponse reply;
  return connection_->CallOnlyServer("SystemSharedMemoryRegister", request, reply, options);
}

absl::Status Client::RegisterCudaRegion(const CudaRegion& region, std::string_view ipc_handle,
                                        const CallOptions& options) const {
  FENC_ASSIGN_OR_RETURN(auto request,
                        RequestNaming<inference::CudaSharedMemoryRegisterRequest>(region.name));
  request.set_raw_handle(std::string(ipc_handle));
  request.set_device_id(region.device);
  request.set_byte_size(region.size);
  inference::CudaSharedMemoryRegisterResponse reply;
  return connection_->CallOnlyServer("CudaSharedMemoryRegister", request, reply, options);
}

absl::Status Client::UnregisterSystemRegion(const std::string& name,
                                            const CallOptions& options) const {
  FENC_ASSIGN_OR_RETURN(const auto request,
                        RequestNaming<inference::SystemSharedMemoryUnregisterRequest>(name));
  inference::SystemSharedMemoryUnregisterResponse reply;
  return connection_->CallOnlyServer("SystemSharedMemoryUnregister", request, reply, options);
}

absl::Status Client::UnregisterCudaRegion(const std::string& name,
                                          const CallOptions& options) const {
  FENC_ASSIGN_OR_RETURN(const auto request,
                        RequestNaming<inference::CudaSharedMemoryUnregisterRequest>(name));
  inference::CudaSharedMemoryUnregisterResponse reply;
  return connection_->CallOnlyServer("CudaSharedMemoryUnregister", request, reply, options);
}

absl::StatusOr<std::vector<SystemRegion>> Client::SystemRegions(const CallOptions& options) const {
  const inference::SystemSharedMemoryStatusRequest request;
  inference::SystemSharedMemoryStatusResponse reply;
  FENC_RETURN_IF_ERROR(
      connection_->CallOnlyServer("SystemSharedMemoryStatus", request, reply, options));
  std::vector<SystemRegion> regions;
  for (const auto& [name, region] : reply.regions()) {
    regions.push_back({name, std::string(region.key()), region.offset(), region.byte_size()});
  }
  std::ranges::sort(regions, {}, &SystemRegion::name);
  return regions;
}

absl::StatusOr<std::vector<CudaRegion>> Client::CudaRegions(const CallOptions& options) const {
  const inference::CudaSharedMemoryStatusRequest request;
  inference::CudaSharedMemoryStatusResponse reply;
  FENC_RETURN_IF_ERROR(
      connection_->CallOnlyServer("CudaSharedMemoryStatus", request, reply, options));
  std::vector<CudaRegion> regions;
  for (const auto& [name, region] : reply.regions()) {
    regions.push_back({name, static_cast<int64_t>(region.device_id()), region.byte_size()});
  }
  std::ranges::sort(regions, {}, &CudaRegion::name);
  return regions;
}

}  // namespace fenc::client
