// The passes rewrite a plan in place. This catches one that leaves it inconsistent, before the
// fault shows as a crash or a wrong value somewhere else.

#include <algorithm>

#include "base/quote.h"
#include "base/status.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

template <typename... Parts>
absl::Status Broken(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

bool SpeaksOfOneOutput(const Traits& traits) {
  const void* const interfaces[] = {traits.composable, traits.row_mover,     traits.shape_reader,
                                    traits.permutable, traits.cudnn_capable, traits.pointwise,
                                    traits.lookup,     traits.reduction,     traits.transpose,
                                    traits.image_map,  traits.hash,          traits.list};
  return traits.gathers ||
         std::ranges::any_of(interfaces, [](const void* one) { return one != nullptr; });
}

class Verifier {
 public:
  explicit Verifier(const Plan& plan) : plan_(plan), defined_(plan.values.size()) {
    for (size_t id = 0; id < defined_.size(); ++id)
      defined_[id] = plan.values[id].constant.has_value();
  }

  absl::Status Run() {
    for (const Port& input : plan_.inputs) FENC_RETURN_IF_ERROR(Define(input.value));
    for (size_t i = 0; i < plan_.nodes.size(); ++i)
      FENC_RETURN_IF_ERROR(Annotate(Check(plan_.nodes[i]), "node ", i));
    for (const Port& output : plan_.outputs)
      FENC_RETURN_IF_ERROR(Annotate(Read(output.value), "output ", Quote(output.name)));
    return absl::OkStatus();
  }

 private:
  bool Exists(ValueId id) const { return id >= 0 && id < std::ssize(defined_); }

  absl::Status Define(ValueId id) {
    if (!Exists(id) || defined_[id]) return Broken("value ", id, " is missing, or is made twice");
    defined_[id] = true;
    return absl::OkStatus();
  }

  absl::Status Read(ValueId id) const {
    if (Exists(id) && defined_[id]) return absl::OkStatus();
    return Broken("value ", id, " is read before it is made");
  }

  absl::Status Check(const PlanNode& node) {
    if (node.operation == nullptr || node.outputs.empty())
      return Broken("it has no operation, or no output");
    if (node.outputs.size() > 1 && SpeaksOfOneOutput(node.operation->traits()))
      return Broken("it has several outputs, and a trait that is for one");
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) FENC_RETURN_IF_ERROR(Read(id));
    }
    for (const ValueId id : node.outputs) FENC_RETURN_IF_ERROR(Define(id));
    for (const int table : node.tables) {
      if (table < 0 || table >= std::ssize(plan_.tables))
        return Broken("there is no table ", table);
    }
    return absl::OkStatus();
  }

  const Plan& plan_;
  std::vector<bool> defined_;
};

}  // namespace

absl::Status Verify(const Plan& plan) { return Verifier(plan).Run(); }

}  // namespace fenc
