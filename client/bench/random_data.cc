#include "client/bench/random_data.h"

#include <cstdint>
#include <string>
#include <utility>

#include <absl/strings/str_format.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/infer.h"

namespace fenc::client {
namespace {

constexpr uint32_t kWordLength = 8;

template <typename T>
void Append(T value, std::string& raw, size_t size = sizeof(T)) {
  raw.append(reinterpret_cast<const char*>(&value), size);
}

void AppendElement(DataType type, std::mt19937_64& random, std::string& raw) {
  constexpr uint64_t kFp16One = 0x3C00;
  constexpr uint64_t kBf16One = 0x3F80;
  switch (type) {
    case DataType::kBool:
      return Append(random() % 2, raw, 1);
    case DataType::kFp16:
      return Append(random() % kFp16One, raw, 2);
    case DataType::kBf16:
      return Append(random() % kBf16One, raw, 2);
    case DataType::kFp32:
      return Append(std::uniform_real_distribution<float>()(random), raw);
    case DataType::kFp64:
      return Append(std::uniform_real_distribution<double>()(random), raw);
    case DataType::kBytes:
      Append(kWordLength, raw);
      absl::StrAppendFormat(&raw, "%08x", static_cast<uint32_t>(random()));
      return;
    default:
      return Append(random(), raw, SizeOf(type));
  }
}

}  // namespace

absl::StatusOr<Tensor> RandomTensor(const TensorSpec& spec, std::mt19937_64& random) {
  FENC_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(spec.type()));
  const size_t count = bytes / SizeOf(spec.datatype);
  const size_t size =
      spec.datatype == DataType::kBytes ? sizeof(kWordLength) + kWordLength : SizeOf(spec.datatype);
  if (count > kMaxMessageBytes / size) {
    return Invalid("input ", Quote(spec.name), " of ", FormatShape(spec.shape),
                   " would be over 2 GiB; lower --rows or --shape");
  }
  std::string raw;
  raw.reserve(count * size);
  for (size_t i = 0; i < count; ++i) AppendElement(spec.datatype, random, raw);
  return Tensor::FromRaw(spec.name, spec.datatype, spec.shape, std::move(raw));
}

}  // namespace fenc::client
