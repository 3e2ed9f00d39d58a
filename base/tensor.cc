#include "base/tensor.h"

#include <bit>
#include <memory>

#include "base/quote.h"
#include "base/status.h"
#include "base/tensor_type.h"
#include "base/text.h"

namespace fenc {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are kept in wire order");

absl::Status CheckData(const TensorType& type, std::string_view raw) {
  FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
  if (type.dtype == DataType::kBytes) return CheckTexts(raw, type);
  if (std::ssize(raw) == bytes) return absl::OkStatus();
  if (std::ssize(raw) % SizeOf(type.dtype) != 0) {
    return Invalid("its ", raw.size(), " bytes end partway through a ", NameOf(type.dtype),
                   " element");
  }
  return Invalid(ToString(type), " needs ", Product(type.shape), " elements, got ",
                 std::ssize(raw) / SizeOf(type.dtype));
}

}  // namespace

absl::StatusOr<Tensor> Tensor::FromStrings(std::string name, std::vector<int64_t> shape,
                                           absl::Span<const std::string> elements) {
  std::string raw;
  for (const std::string& element : elements) {
    if (element.size() > UINT32_MAX) {
      return Invalid("tensor ", Quote(name), ": an element of ", element.size(),
                     " bytes is over 4 GiB");
    }
    const size_t at = raw.size();
    raw.resize(at + kTextHeaderBytes + element.size());
    WriteText(element, raw.data() + at);
  }
  return FromRaw(std::move(name), DataType::kBytes, std::move(shape), std::move(raw));
}

absl::StatusOr<Tensor> Tensor::FromRaw(std::string name, DataType datatype,
                                       std::vector<int64_t> shape, std::string raw) {
  if (const absl::Status fits = CheckData({datatype, {shape.begin(), shape.end()}}, raw);
      !fits.ok())
    return Annotate(fits, "tensor ", Quote(name));
  if (datatype == DataType::kBool) {
    // Reading any byte but 0 or 1 as a bool is undefined.
    for (char& byte : raw) byte = static_cast<char>(byte != 0);
  }
  const auto owner = std::make_shared<std::string>(std::move(raw));
  // Moves a short string to the heap, which is aligned for every element type.
  owner->reserve(sizeof(std::string));
  return Tensor(std::move(name), datatype, std::move(shape),
                HostBuffer::Adopt(owner, owner->data(), std::ssize(*owner)));
}

size_t Tensor::element_count() const { return Product(shape_); }

absl::StatusOr<std::vector<std::string_view>> Tensor::Strings() const {
  if (datatype_ != DataType::kBytes) return WrongTypeError(DataType::kBytes);
  std::vector<std::string_view> elements(element_count());
  Text next = data_.data<char>();
  for (std::string_view& element : elements) {
    element = ViewOf(next);
    next = std::to_address(element.end());
  }
  return elements;
}

absl::Status Tensor::WrongTypeError(DataType wanted) const {
  return Invalid("tensor ", Quote(name_), ": holds ", NameOf(datatype_),
                 ", so it cannot be read as ", NameOf(wanted));
}

}  // namespace fenc
