#include "base/text_offsets.h"

#include "base/status.h"

namespace fenc {

namespace {

uint32_t OffsetAt(const void* offsets, size_t i) {
  uint32_t value = 0;
  std::memcpy(&value, static_cast<const char*>(offsets) + i * sizeof(value), sizeof(value));
  return value;
}

}  // namespace

void ToOffsets(std::span<const Text> texts, char* raw) {
  std::memset(raw, 0, sizeof(uint32_t));
  char* offset = raw;
  char* const bytes = offset + (texts.size() + 1) * sizeof(uint32_t);
  uint32_t end = 0;
  for (const Text text : texts) {
    end += ViewOf(text).copy(bytes + end, std::string_view::npos);
    std::memcpy(offset += sizeof(end), &end, sizeof(end));
  }
}

absl::StatusOr<std::string_view> BytesCovered(const void* offsets, size_t count,
                                              std::string_view bytes) {
  const uint32_t first = OffsetAt(offsets, 0);
  const uint32_t last = OffsetAt(offsets, count);
  if (first <= last && last <= bytes.size()) return bytes.substr(first, last - first);
  return Invalid("its offsets run from ", first, " to ", last, ", but it has ", bytes.size(),
                 " bytes of text");
}

absl::Status FromOffsets(std::string_view raw, std::span<Text> texts, char* heap) {
  const size_t offset_bytes = (texts.size() + 1) * sizeof(uint32_t);
  if (raw.size() < offset_bytes) {
    return Invalid("its ", raw.size(), " bytes cannot hold the offsets of ", texts.size(),
                   " strings");
  }
  const std::string_view bytes = raw.substr(offset_bytes);
  const auto offset = [&](size_t i) { return OffsetAt(raw.data(), i); };
  if (offset(0) != 0 || offset(texts.size()) != bytes.size()) {
    return Invalid("its offsets run from ", offset(0), " to ", offset(texts.size()),
                   ", but must run from 0 to its ", bytes.size(), " bytes of text");
  }
  return FromOffsets(raw.data(), bytes, texts, heap);
}

absl::Status FromOffsets(const void* offsets, std::string_view bytes, std::span<Text> texts,
                         char* heap) {
  FENC_ASSIGN_OR_RETURN(const std::string_view covered, BytesCovered(offsets, texts.size(), bytes));
  auto start = static_cast<uint32_t>(covered.data() - bytes.data());
  bytes = bytes.substr(0, start + covered.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    const uint32_t end = OffsetAt(offsets, i + 1);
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
