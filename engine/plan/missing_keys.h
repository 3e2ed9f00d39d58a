// Recognises the keys by which a model spells a missing value.
#pragma once

#include <optional>

#include "engine/graph/literal.h"
#include "engine/plan/port_hints.h"

namespace fenc {

// Nothing unless the tensor is one integer or one string.
std::optional<KeyValue> OnlyElementOf(const Literal& tensor);

// The key that would mark a missing value if these were the keys of an imputer's table: the only
// key, or else one that spells missing text.
std::optional<KeyValue> MarkerAmong(const Literal& keys);

// Whether it is how a missing text is written: empty, or as Python prints NaN or None.
bool SpellsMissing(const KeyValue& key);

}  // namespace fenc
