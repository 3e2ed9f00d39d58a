// Keeps a NaN that was cast to an integer from being taken for a key, a category or an index.
//
// Cast turns NaN into 0, and a number out of range into the type's lowest or highest value. Those
// are ordinary keys, so the integer alone cannot tell a table that it stands for a missing value.
// The guard therefore notes how each value was computed from such a cast. Where one reaches a
// table, a Gather or an Equal, it repeats that computation on a *shadow*: an FP32 tensor of the
// value's shape that is NaN wherever the cast had no integer to give. For example:
//
//   x                  [ 7.5, NaN, 1e30 ]
//   key = Cast(x) + 1  [ 8,   1,   lowest ]
//   shadow of key      [ 0,   NaN, NaN ]
//   what is looked up  [ 8,   a key that the table lacks, the same ]
//
// A shadow is made of ordinary operations, so it is fused like them and runs on either device. A
// cast that reaches none of the three costs nothing.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/ops/registry.h"

namespace fenc {

// What a Gather is given in place of a NaN. No axis is that long, and no float is cast to it.
inline constexpr Word kIndexOfNan = INT64_MIN + 1;

// One for each model. Its methods emit through the context of the node that is being parsed.
class NanGuard {
 public:
  // Whether the value may hold what a cast made of a NaN, or of a number out of range.
  bool Follows(ValueId value) const { return !emitting_ && recipes_.contains(value); }

  // Returns a followed value with `stand_in` wherever the cast had no integer to give. Integers
  // become INT64, to have room for it.
  ValueId Replace(ParseContext& context, ValueId value, Word stand_in);

  // Call this for every operation emitted. Returns the value that readers must use for `output`.
  ValueId Note(ParseContext& context, const OperationPtr& operation, const Values& operands,
               ValueId output);

 private:
  // What a shadow marks. After Min or Max, as in Clip, a saturated number is as good as the true
  // one, so only NaN is still marked.
  enum class Marks : uint8_t { kNan, kNanAndOutOfRange };

  // How a followed value was computed.
  struct Recipe {
    OperationPtr operation;
    Values operands;
    std::vector<int> carriers;  // The positions of the operands whose elements reach the value.
    std::optional<Function> function;  // If it is pointwise.
  };

  ValueId ShadowOf(ParseContext& context, ValueId value, Marks marks);
  // Emits a value's shadow from those of its followed operands, which must exist already.
  ValueId EmitShadow(ParseContext& context, const Recipe& recipe, Marks marks);
  static Marks MarksOfOperands(const Recipe& recipe, Marks marks);

  std::map<ValueId, Recipe> recipes_;
  std::map<std::pair<ValueId, Marks>, ValueId> shadows_;
  bool emitting_ = false;  // The guard's own operations are not followed.
};

}  // namespace fenc
