// A named array, as it goes to a model or comes back from one, in this process or on a server.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include "base/data_type.h"
#include "base/device.h"
#include "base/host_buffer.h"

namespace fenc {

// A tensor in memory that someone else owns. Its layout is the inference protocol's: row-major and
// little-endian, with a 32-bit length before each BYTES element.
struct TensorView {
  std::string_view name;
  DataType datatype = DataType::kFp32;
  std::span<const int64_t> shape;
  const void* data = nullptr;
  int64_t bytes = 0;
  Memory memory = Memory::kPageable;
  // For fenc's own programs: BYTES data is instead a pointer to each element's length.
  bool indexed = false;
  // For an input of image files, which are then not copied: BYTES data is a std::string_view of
  // each.
  bool as_views = false;
  // For BYTES in Arrow's layout, which the GPU reads as it is: where each element starts in `data`,
  // and then where the last one ends. They are in the same memory, and there are no lengths.
  const uint32_t* offsets = nullptr;
};

// Immutable, and its data always matches its datatype and shape. Copies share the data, and a
// view of the data stays valid for as long as any copy lives.
class Tensor {
 public:
  // Copies `values`, which are in row-major order.
  template <Element T>
  static absl::StatusOr<Tensor> FromValues(std::string name, std::vector<int64_t> shape,
                                           absl::Span<const T> values) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    return FromRaw(std::move(name), *kDataTypeOf<T>, std::move(shape),
                   std::string(bytes, bytes + values.size() * sizeof(T)));
  }

  // Makes a BYTES tensor. The elements need not be text.
  static absl::StatusOr<Tensor> FromStrings(std::string name, std::vector<int64_t> shape,
                                            absl::Span<const std::string> elements);

  // Takes data in TensorView's layout. This is the way to FP16 and BF16, which C++20 has no types
  // for.
  static absl::StatusOr<Tensor> FromRaw(std::string name, DataType datatype,
                                        std::vector<int64_t> shape, std::string raw);

  const std::string& name() const { return name_; }
  DataType datatype() const { return datatype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  size_t element_count() const;
  std::string_view raw() const { return {data_.data<char>(), static_cast<size_t>(data_.size())}; }

  // Valid while this very tensor lives, as it refers to the name and the shape too.
  TensorView view() const { return {name_, datatype_, shape_, data_.data(), data_.size()}; }

  // Fails unless `T` is the tensor's own element type: nothing is converted.
  template <Element T>
  absl::StatusOr<absl::Span<const T>> Values() const {
    if (datatype_ != *kDataTypeOf<T>) return WrongTypeError(*kDataTypeOf<T>);
    return absl::Span<const T>(data_.data<const T>(), element_count());
  }

  // The elements of a BYTES tensor.
  absl::StatusOr<std::vector<std::string_view>> Strings() const;

 private:
  friend class Call;  // Its outputs need no checking, and no copy.

  Tensor(std::string name, DataType datatype, std::vector<int64_t> shape, HostBuffer data)
      : name_(std::move(name)),
        datatype_(datatype),
        shape_(std::move(shape)),
        data_(std::move(data)) {}

  absl::Status WrongTypeError(DataType wanted) const;

  std::string name_;
  DataType datatype_;
  std::vector<int64_t> shape_;
  HostBuffer data_;
};

}  // namespace fenc
