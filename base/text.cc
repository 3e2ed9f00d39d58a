#include "base/text.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"

namespace fenc {

namespace {

// Passes each string in `raw` to `take`, until there have been as many as `type` has.
template <typename Take>
absl::Status WalkTexts(std::string_view raw, const TensorType& type, Take take) {
  const int64_t count = Product(type.shape);
  int64_t at = 0;
  int64_t i = 0;
  for (; i < count && at + kTextHeaderBytes <= std::ssize(raw); ++i) {
    take(i, raw.data() + at);
    at += kTextHeaderBytes + std::ssize(ViewOf(raw.data() + at));
  }
  if (i == count && at == std::ssize(raw)) return absl::OkStatus();
  return Invalid(raw.size(), " bytes are not the ", count, " length-prefixed strings of ",
                 ToString(type));
}

}  // namespace

absl::Status CheckTexts(std::string_view raw, const TensorType& type) {
  return WalkTexts(raw, type, [](int64_t, Text) {});
}

absl::Status IndexTexts(std::string_view raw, const TensorType& type, Text* texts) {
  return WalkTexts(raw, type, [texts](int64_t i, Text text) { texts[i] = text; });
}

absl::StatusOr<HostBuffer> IndexTexts(std::string_view raw, const TensorType& type) {
  // A shape that claims more strings than `raw` could hold gets no memory for them.
  const int64_t count = std::min(Product(type.shape), std::ssize(raw) / kTextHeaderBytes);
  FENC_ASSIGN_OR_RETURN(HostBuffer texts, HostBuffer::Allocate(count * SizeOf(type.dtype)));
  FENC_RETURN_IF_ERROR(IndexTexts(raw, type, texts.data<Text>()));
  return texts;
}

absl::StatusOr<HostBuffer> JoinTexts(std::span<const Text> texts, int64_t bytes) {
  FENC_ASSIGN_OR_RETURN(HostBuffer joined, HostBuffer::Allocate(bytes));
  char* next = joined.data<char>();
  for (const Text text : texts) next = WriteText(ViewOf(text), next);
  return joined;
}

HostBuffer CopyTexts(std::span<const std::string_view> strings) {
  size_t bytes = 0;
  for (const std::string_view string : strings) bytes += kTextHeaderBytes + string.size();
  // The pointers, and then what they point to.
  const HostBuffer buffer =
      HostBuffer::Of(std::vector<Text>(strings.size() + bytes / sizeof(Text) + 1));
  auto* element = buffer.data<Text>();
  char* next = buffer.data<char>() + strings.size() * sizeof(Text);
  for (const std::string_view string : strings)
    *element++ = std::exchange(next, WriteText(string, next));
  return buffer.Part(0, std::ssize(strings) * SizeOf(DataType::kBytes));
}

}  // namespace fenc
