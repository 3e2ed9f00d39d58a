#include "server/ops/registry.h"

namespace fenc {

std::vector<const OperatorInfo*> AllOperators() {
  std::vector<const OperatorInfo*> all;
  for (const auto family :
       {ArithmeticOperators(), BlockShuffleOperators(), EncoderOperators(), GeneratorOperators(),
        MovementOperators(), PoolingOperators(), ReductionOperators(), ScalerOperators(),
        SlicingOperators(), ViewOperators()}) {
    for (const OperatorInfo& info : family) all.push_back(&info);
  }
  return all;
}

const OperatorInfo* FindOperator(const std::string& domain, const std::string& op_type) {
  for (const OperatorInfo* info : AllOperators()) {
    if (domain == info->domain && op_type == info->op_type) return info;
  }
  return nullptr;
}

}  // namespace fenc
