#include "base/text.h"

#include <utility>
#include <vector>

#include "base/status.h"

namespace fenc {

absl::StatusOr<HostBuffer> IndexTexts(std::string_view raw, const TensorType& type) {
  const int64_t count = Product(type.shape);
  const auto mismatch = [&] {
    return Invalid(raw.size(), " bytes are not the ", count, " length-prefixed strings of ",
                   ToString(type));
  };
  if (count > std::ssize(raw) / kTextHeaderBytes) return mismatch();
  FENC_ASSIGN_OR_RETURN(HostBuffer texts, HostBuffer::Allocate(count * SizeOf(type.dtype)));
  int64_t at = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (at + kTextHeaderBytes > std::ssize(raw)) return mismatch();
    texts.data<Text>()[i] = raw.data() + at;
    at += kTextHeaderBytes + std::ssize(ViewOf(raw.data() + at));
  }
  if (at != std::ssize(raw)) return mismatch();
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
