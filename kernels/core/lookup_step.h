// Looks every element of the input up in one table.
#pragma once

#include <cstdint>

#include "base/data_type.h"

namespace fenc {

struct LookupStep {
  int64_t count = 0;
  DataType key_type = DataType::kInt64;
  DataType value_type = DataType::kInt64;
  int64_t default_value = 0;  // Sign-extended bits.
  bool unknown_fails = false;
  int table = 0;
};

}  // namespace fenc
