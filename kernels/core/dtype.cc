#include "kernels/core/dtype.h"

#include <array>

namespace fenc {
namespace {

struct Facts {
  const char* name;
  int size;
};

// In the order of DType.
constexpr auto kFacts = std::to_array<Facts>({
    {"BOOL", 1},
    {"INT8", 1},
    {"INT16", 2},
    {"INT32", 4},
    {"INT64", 8},
    {"UINT8", 1},
    {"UINT16", 2},
    {"UINT32", 4},
    {"UINT64", 8},
    {"FP16", 2},
    {"FP32", 4},
    {"FP64", 8},
    {"BYTES", 8},
});

}  // namespace

int SizeOf(DType type) { return kFacts[static_cast<size_t>(type)].size; }

const char* NameOf(DType type) { return kFacts[static_cast<size_t>(type)].name; }

std::optional<DType> DTypeNamed(std::string_view name) {
  for (size_t i = 0; i < kFacts.size(); ++i) {
    if (name == kFacts[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace fenc
