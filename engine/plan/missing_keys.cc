#include "engine/plan/missing_keys.h"

#include <algorithm>

#include "base/text.h"

namespace fenc {
namespace {

bool IsMissingText(std::string_view text) {
  return text.empty() || text == "nan" || text == "None";
}

}  // namespace

std::optional<KeyValue> OnlyElementOf(const Literal& tensor) {
  if (tensor.size() != 1) return std::nullopt;
  if (tensor.type.dtype == DataType::kBytes) return std::string(ViewOf(tensor.values<Text>()[0]));
  if (IsInteger(tensor.type.dtype)) return tensor.Words()[0];
  return std::nullopt;
}

std::optional<KeyValue> MarkerAmong(const Literal& keys) {
  if (keys.size() == 1 || keys.type.dtype != DataType::kBytes) return OnlyElementOf(keys);
  const std::span<const Text> texts = keys.values<Text>();
  const auto marker = std::ranges::find_if(texts, IsMissingText, ViewOf);
  return marker == texts.end() ? std::nullopt : std::optional(std::string(ViewOf(*marker)));
}

bool SpellsMissing(const KeyValue& key) {
  const auto* text = std::get_if<std::string>(&key);
  return text != nullptr && IsMissingText(*text);
}

}  // namespace fenc
