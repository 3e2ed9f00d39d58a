#include "client/tensor.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>

#include "absl/strings/str_format.h"

namespace fenc::client {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are kept in wire order");

using LengthPrefix = uint32_t;

absl::Status TensorError(absl::string_view name, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrFormat(R"(tensor "%s": %s)", name, problem));
}

// Takes one BYTES element off the front of `raw`, if a whole one is there.
std::optional<absl::string_view> ConsumeElement(absl::string_view& raw) {
  LengthPrefix length = 0;
  if (raw.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, raw.data(), sizeof(length));
  if (raw.size() - sizeof(length) < length) return std::nullopt;
  const absl::string_view element = raw.substr(sizeof(length), length);
  raw.remove_prefix(sizeof(length) + length);
  return element;
}

// Empty if `raw` stops inside an element.
std::optional<size_t> CountStoredElements(DataType datatype, absl::string_view raw) {
  if (const size_t size = ElementSize(datatype); size != 0) {
    if (raw.size() % size != 0) return std::nullopt;
    return raw.size() / size;
  }
  size_t count = 0;
  for (; !raw.empty(); ++count) {
    if (!ConsumeElement(raw)) return std::nullopt;
  }
  return count;
}

}  // namespace

absl::StatusOr<Tensor> Tensor::FromStrings(std::string name, Shape shape,
                                           absl::Span<const std::string> elements) {
  std::string raw;
  for (const std::string& element : elements) {
    if (element.size() > std::numeric_limits<LengthPrefix>::max()) {
      return TensorError(name,
                         absl::StrFormat("an element of %d bytes is over 4 GiB", element.size()));
    }
    const auto length = static_cast<LengthPrefix>(element.size());
    raw.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(element);
  }
  return FromRaw(std::move(name), DataType::kBytes, std::move(shape), std::move(raw));
}

absl::StatusOr<Tensor> Tensor::FromRaw(std::string name, DataType datatype, Shape shape,
                                       std::string raw) {
  const absl::StatusOr<size_t> count = CountElements(shape);
  if (!count.ok()) return TensorError(name, count.status().message());

  const std::optional<size_t> stored = CountStoredElements(datatype, raw);
  if (!stored) {
    return TensorError(name, absl::StrFormat("its %d bytes end partway through a %s element",
                                             raw.size(), DataTypeName(datatype)));
  }
  if (*stored != *count) {
    return TensorError(name,
                       absl::StrFormat("%s %s needs %d elements, got %d", DataTypeName(datatype),
                                       FormatShape(shape), *count, *stored));
  }
  if (datatype == DataType::kBool) {
    // Reading any byte but 0 or 1 as a bool is undefined.
    for (char& byte : raw) byte = static_cast<char>(byte != 0);
  }
  return Tensor(std::move(name), datatype, std::move(shape), *count, std::move(raw));
}

Tensor::Tensor(std::string name, DataType datatype, Shape shape, size_t element_count,
               std::string raw)
    : name_(std::move(name)),
      datatype_(datatype),
      shape_(std::move(shape)),
      element_count_(element_count) {
  auto storage = std::make_shared<std::string>(std::move(raw));
  // Moves a short string to the heap, which is aligned for every element type.
  storage->reserve(sizeof(std::string));
  raw_ = *storage;
  owner_ = std::move(storage);
}

absl::StatusOr<std::vector<absl::string_view>> Tensor::Strings() const {
  if (datatype_ != DataType::kBytes) return WrongTypeError(DataType::kBytes);
  std::vector<absl::string_view> elements;
  elements.reserve(element_count_);
  absl::string_view rest = raw_;
  while (const auto element = ConsumeElement(rest)) elements.push_back(*element);
  return elements;
}

absl::Status Tensor::WrongTypeError(DataType wanted) const {
  return TensorError(name_, absl::StrFormat("holds %s, so it cannot be read as %s",
                                            DataTypeName(datatype_), DataTypeName(wanted)));
}

}  // namespace fenc::client
