#include "engine/ops/registry.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace fenc {

std::vector<const OperatorInfo*> AllOperators() {
  std::vector<const OperatorInfo*> all;
  for (const auto family :
       {ArithmeticOperators(),    BinningOperators(),    GatherOperators(),
        LinearOperators(),        RepetitionOperators(), BlockShuffleOperators(),
        ConvolutionOperators(),   DecoderOperators(),    EncoderOperators(),
        GeneratorOperators(),     GridSampleOperators(), MovementOperators(),
        NormalisationOperators(), PadOperators(),        PoolingOperators(),
        ReductionOperators(),     ResizeOperators(),     ScalerOperators(),
        SlicingOperators(),       ViewOperators(),       BagOperators(),
        HashingOperators(),       ListOperators()}) {
    for (const OperatorInfo& info : family) all.push_back(&info);
  }
  return all;
}

const OperatorInfo* FindOperator(const std::string& domain, const std::string& op_type) {
  for (const OperatorInfo* info : AllOperators()) {
    const bool in_domain =
        domain == kChannelsLastDomain ? info->takes_images() : domain == info->domain;
    if (in_domain && op_type == info->op_type) return info;
  }
  return nullptr;
}

std::string DescribeOperators() {
  constexpr const char* kForms[] = {"No", "Follows its input", "Yes", "Yes"};
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const OperatorInfo* info : AllOperators())
    groups[{info->domain, kForms[static_cast<int>(info->layout)]}].emplace_back(info->op_type);
  std::string table =
      "| Domain | NHWC form | Operators, all on the CPU and the GPU |\n|---|---|---|\n";
  for (auto& [group, names] : groups) {
    std::ranges::sort(names);
    absl::StrAppend(&table, "| `", group.first, "` | ", group.second, " | ",
                    absl::StrJoin(names, ", "), " |\n");
  }
  return table;
}

}  // namespace fenc
