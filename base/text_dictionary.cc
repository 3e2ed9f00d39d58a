#include "base/text_dictionary.h"

namespace fenc {

TextDictionary::TextDictionary(std::span<const std::string_view> strings) : texts_(strings.size()) {
  size_t bytes = 0;
  for (const std::string_view string : strings)
    bytes += sizeof(uint32_t) + kTextHeaderBytes + string.size();
  heap_.resize(bytes);
  char* next = heap_.data();
  for (uint32_t entry = 0; entry < strings.size(); ++entry) {
    std::memcpy(next, &entry, sizeof(entry));
    texts_[entry] = next + sizeof(entry);
    next = WriteText(strings[entry], next + sizeof(entry));
  }
}

std::span<TextDictionary::Answer> TextDictionary::AnswersOf(const void* table) const {
  const std::lock_guard lock(mutex_);
  return answers_.try_emplace(table, texts_.size()).first->second;
}

}  // namespace fenc
