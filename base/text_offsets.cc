#include "base/text_offsets.h"

#include "base/status.h"

namespace fenc {

std::string ToOffsets(std::span<const Text> texts) {
  std::string raw(sizeof(uint32_t) + BytesOfTexts(texts), '\0');
  char* offset = raw.data();
  char* const bytes = offset + (texts.size() + 1) * sizeof(uint32_t);
  uint32_t end = 0;
  for (const Text text : texts) {
    end += ViewOf(text).copy(bytes + end, std::string_view::npos);
    std::memcpy(offset += sizeof(end), &end, sizeof(end));
  }
  return raw;
}

absl::Status FromOffsets(std::string_view raw, std::span<Text> texts, char* heap) {
  const size_t offset_bytes = (texts.size() + 1) * sizeof(uint32_t);
  if (raw.size() < offset_bytes) {
    return Invalid("its ", raw.size(), " bytes cannot hold the offsets of ", texts.size(),
                   " strings");
  }
  const std::string_view bytes = raw.substr(offset_bytes);
  const auto offset = [&](size_t i) {
    uint32_t value = 0;
    std::memcpy(&value, raw.data() + i * sizeof(value), sizeof(value));
    return value;
  };
  if (offset(0) != 0 || offset(texts.size()) != bytes.size()) {
    return Invalid("its offsets run from ", offset(0), " to ", offset(texts.size()),
                   ", but must run from 0 to its ", bytes.size(), " bytes of text");
  }
  uint32_t start = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    const uint32_t end = offset(i + 1);
    if (end < start || end > bytes.size()) return Invalid("its offset ", i + 1, " is out of order");
    texts[i] = heap;
    // Most keys are short, and a copy of a fixed size is one instruction. The heap has at least as
    // much room left as the bytes have, and the next string overwrites the excess.
    constexpr uint32_t kShort = 16;
    if (const uint32_t size = end - start; size <= kShort && bytes.size() - start >= kShort) {
      std::memcpy(heap, &size, sizeof(size));
      std::memcpy(heap + kTextHeaderBytes, bytes.data() + start, kShort);
      heap += kTextHeaderBytes + size;
    } else {
      heap = WriteText({bytes.data() + start, size}, heap);
    }
    start = end;
  }
  return absl::OkStatus();
}

}  // namespace fenc
