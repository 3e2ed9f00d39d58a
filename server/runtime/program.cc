#include "server/runtime/program.h"

#include "kernels/core/status_macros.h"

namespace fenc {
namespace {

// Bindings are cheap to remake, so a full cache is simply emptied.
constexpr size_t kMostBindings = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> Program::Create(PlannedModel planned,
                                                         const Backends& backends) {
  std::unique_ptr<Program> program(new Program(std::move(planned.plan)));
  for (size_t i = 0; i < planned.indexes.size(); ++i) {
    Backend& backend = *backends[program->plan_.tables[i].device];
    const Index index = std::move(planned.indexes[i]);
    FENC_ASSIGN_OR_RETURN(const DeviceMemory entries, backend.Upload(index.entries));
    FENC_ASSIGN_OR_RETURN(const DeviceMemory guide, backend.Upload(index.guide));
    TableView& view = program->tables_.emplace_back(index.view);
    view.entries = entries.get();
    view.guide = guide.get();
    program->memory_.insert(program->memory_.end(), {entries, guide});
  }
  return program;
}

absl::StatusOr<std::shared_ptr<const Binding>> Program::Bind(const Signature& signature) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = bindings_.find(signature); found != bindings_.end()) {
      return found->second;
    }
  }
  FENC_ASSIGN_OR_RETURN(Binding made, fenc::Bind(plan_, signature));
  auto binding = std::make_shared<const Binding>(std::move(made));
  const std::lock_guard lock(mutex_);
  if (bindings_.size() >= kMostBindings) bindings_.clear();
  bindings_.emplace(signature, binding);
  return binding;
}

}  // namespace fenc
