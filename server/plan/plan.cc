#include "server/plan/plan.h"

#include <absl/strings/str_cat.h>

#include "server/graph/quote.h"

namespace fenc {

ValueId Plan::AddValue(TensorType type) {
  values.push_back({std::move(type)});
  return static_cast<ValueId>(values.size() - 1);
}

Types Plan::TypesOf(const std::vector<ValueId>& ids) const {
  Types types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back(values[id].type);
  return types;
}

std::string Label(const PlanNode& node) {
  return absl::StrCat("node ", QuoteList(node.names), " (", node.info->op_type, ")");
}

}  // namespace fenc
