#include "engine/runtime/program.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "engine/plan/image_map.h"

namespace fenc {
namespace {

// Past either limit, the binding that has gone unused for longest is dropped.
constexpr size_t kMaxBindings = 256;
constexpr int64_t kMaxBindingBytes = 64 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> Program::Create(PlannedModel planned,
                                                         const Backends& backends,
                                                         const LatestSnapshot* latest) {
  std::unique_ptr<Program> program(new Program(std::move(planned.plan)));
  program->latest_ = latest;
  FENC_RETURN_IF_ERROR(program->UploadTables(planned.indexes, backends));
  if (program->plan_.Uses(Device::kCuda)) {
    FENC_RETURN_IF_ERROR(program->UploadConstants(*backends.cuda));
  }
  for (const int map : program->plan_.image_maps) {
    const Plan& body = program->plan_.nodes[map].operation->traits().image_map->body();
    FENC_ASSIGN_OR_RETURN(program->bodies_.emplace_back(), Create({body}, backends));
  }
  return program;
}

absl::StatusOr<std::byte*> Program::Keep(const HostBuffer& data, Backend& backend) {
  FENC_ASSIGN_OR_RETURN(const DeviceMemory memory, backend.Upload(data));
  return memory_.emplace_back(memory).get();
}

absl::Status Program::UploadTables(const std::vector<Index>& indexes, const Backends& backends) {
  // By metadata, which equal tables share.
  PerDevice<std::map<const void*, TableView>> uploaded;
  for (size_t i = 0; i < indexes.size(); ++i) {
    const Index& index = indexes[i];
    const auto [found, is_new] =
        uploaded[plan_.tables[i].device].try_emplace(index.metadata.data(), index.view);
    if (is_new) {
      Backend& backend = *backends[plan_.tables[i].device];
      FENC_ASSIGN_OR_RETURN(found->second.entries, Keep(index.entries, backend));
      FENC_ASSIGN_OR_RETURN(found->second.metadata, Keep(index.metadata, backend));
      if (index.texts.size() > 0) {
        FENC_ASSIGN_OR_RETURN(found->second.texts, Keep(index.texts, backend));
      }
    }
    tables_.views.push_back(found->second);
  }
  return absl::OkStatus();
}

absl::Status Program::UploadConstants(Backend& gpu) {
  FENC_ASSIGN_OR_RETURN(const std::byte* views, Keep(HostBuffer::Of(tables_.views), gpu));
  tables_.on_gpu = reinterpret_cast<const TableView*>(views);
  gpu_constants_.resize(plan_.values.size());
  for (size_t id = 0; id < plan_.values.size(); ++id) {
    const Value& value = plan_.values[id];
    if (!value.constant || !value.read_on_gpu) continue;
    FENC_ASSIGN_OR_RETURN(gpu_constants_[id], Keep(*value.constant, gpu));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Binding>> Program::Bind(const Signature& signature,
                                                             int64_t max_bytes) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = bindings_.find(signature); found != bindings_.end()) {
      found->second.last_use = ++uses_;
      // It may have been made under another limit.
      FENC_RETURN_IF_ERROR(found->second.binding->CheckBytesMade(max_bytes));
      return found->second.binding;
    }
  }
  FENC_ASSIGN_OR_RETURN(Binding made, fenc::Bind(plan_, signature, max_bytes));
  auto binding = std::make_shared<const Binding>(std::move(made));
  const std::lock_guard lock(mutex_);
  const int64_t bytes = binding->HeldBytes();
  if (bytes > kMaxBindingBytes) return binding;
  // Another thread may have made the same one meanwhile.
  if (bindings_.try_emplace(signature, Cached{binding, bytes, ++uses_}).second)
    binding_bytes_ += bytes;
  while (bindings_.size() > kMaxBindings || binding_bytes_ > kMaxBindingBytes) {
    const auto oldest = std::ranges::min_element(
        bindings_, {}, [](const auto& entry) { return entry.second.last_use; });
    binding_bytes_ -= oldest->second.bytes;
    bindings_.erase(oldest);
  }
  return binding;
}

}  // namespace fenc
