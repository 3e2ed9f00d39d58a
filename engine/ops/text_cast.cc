#include "engine/ops/text_cast.h"

#include <charconv>
#include <cmath>

#include <absl/strings/numbers.h>

#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/core/function.h"

namespace fenc {
namespace {

constexpr int kLongestNumber = 20;

// Returns the end of what it wrote.
char* WriteNumber(DataType type, Word word, char* to) {
  constexpr int kDigits = 8;
  char* const limit = to + kLongestNumber;
  if (type == DataType::kUint64) return std::to_chars(to, limit, FromWord<uint64_t>(word)).ptr;
  if (!IsFloat(type)) return std::to_chars(to, limit, word).ptr;
  const auto x = FromWord<double>(Apply({Op::kCast, type, DataType::kFp64}, word));
  if (std::isfinite(x)) return std::to_chars(to, limit, x, std::chars_format::general, kDigits).ptr;
  const std::string_view name = std::isnan(x) ? "NaN" : x > 0 ? "INF" : "-INF";
  return to + name.copy(to, name.size());
}

absl::StatusOr<Literal> ToText(const Literal& numbers, Allowance& allowance) {
  const int64_t count = numbers.size();
  const int64_t pointer_bytes = count * int64_t{sizeof(Text)};
  const int64_t bytes = pointer_bytes + count * (kTextHeaderBytes + kLongestNumber);
  FENC_RETURN_IF_ERROR(allowance.Take(bytes));
  FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, HostBuffer::Allocate(bytes));
  char* next = buffer.data<char>() + pointer_bytes;
  for (int64_t i = 0; i < count; ++i) {
    char text[kLongestNumber];
    const DataType type = numbers.type.dtype;
    char* const end = WriteNumber(type, LoadWord(type, numbers.data.data(), i), text);
    buffer.data<Text>()[i] = next;
    next = WriteText({text, end}, next);
  }
  return Literal{{DataType::kBytes, numbers.type.shape}, buffer.Part(0, pointer_bytes)};
}

// Nothing if the text is no number, or an integer cannot hold it. A fraction is cut off.
std::optional<Word> ReadNumber(std::string_view text, DataType type) {
  if (uint64_t whole = 0; type == DataType::kUint64 && absl::SimpleAtoi(text, &whole))
    return ToWord(whole);
  Word word = 0;
  if (!IsInteger(type) || !absl::SimpleAtoi(text, &word)) {
    double x = 0;
    if (!absl::SimpleAtod(text, &x)) return std::nullopt;
    if (!IsInteger(type)) return Apply({Op::kCast, DataType::kFp64, type}, ToWord(x));
    if (!(std::abs(x) <= 0x1p53)) return std::nullopt;
    word = static_cast<Word>(x);
  }
  const bool fits = Narrow(type, word) == word && (type != DataType::kUint64 || word >= 0);
  return fits ? std::optional(word) : std::nullopt;
}

absl::StatusOr<Literal> FromText(const Literal& texts, DataType type, Allowance& allowance) {
  Literal numbers{{type, texts.type.shape}};
  FENC_RETURN_IF_ERROR(allowance.Take(texts.size() * SizeOf(type)));
  FENC_ASSIGN_OR_RETURN(numbers.data, HostBuffer::Allocate(texts.size() * SizeOf(type)));
  for (int64_t i = 0; const Word word : texts.values<Word>()) {
    const std::string_view text = ViewOf(TextOfWord(word));
    const std::optional<Word> number = ReadNumber(text, type);
    if (!number) return Invalid("the text ", Quote(text), " is no number of ", NameOf(type));
    StoreWord(type, numbers.data.data(), i++, *number);
  }
  return numbers;
}

}  // namespace

double TextCast::Nanoseconds(const Operands& inputs) const {
  return static_cast<double>(Product(inputs[0].shape)) * (IsFloat(inputs[0].dtype) ? 100 : 30);
}

absl::StatusOr<std::vector<Literal>> TextCast::Run(std::span<const Literal> inputs,
                                                   Allowance& allowance) const {
  FENC_ASSIGN_OR_RETURN(const Literal result, to_ == DataType::kBytes
                                                  ? ToText(inputs[0], allowance)
                                                  : FromText(inputs[0], to_, allowance));
  return std::vector{result};
}

}  // namespace fenc
