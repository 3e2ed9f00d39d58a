// A named array, as it goes to a model or comes back from one.

#ifndef FENC_CLIENT_TENSOR_H_
#define FENC_CLIENT_TENSOR_H_

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "client/datatype.h"
#include "client/shape.h"

namespace fenc::client {

// Immutable, and its data always matches its datatype and shape. Copies share the data, and a
// view stays valid for as long as any copy lives.
class Tensor {
 public:
  // Copies `values`, which are in row-major order.
  template <Element T>
  static absl::StatusOr<Tensor> FromValues(std::string name, Shape shape,
                                           absl::Span<const T> values) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    return FromRaw(std::move(name), *kDataTypeOf<T>, std::move(shape),
                   std::string(bytes, bytes + values.size() * sizeof(T)));
  }

  // Makes a BYTES tensor. The elements need not be text.
  static absl::StatusOr<Tensor> FromStrings(std::string name, Shape shape,
                                            absl::Span<const std::string> elements);

  // Takes data in the protocol's layout: row-major and little-endian, with a 32-bit length before
  // each BYTES element. This is the way to FP16 and BF16, which C++20 has no types for.
  static absl::StatusOr<Tensor> FromRaw(std::string name, DataType datatype, Shape shape,
                                        std::string raw);

  const std::string& name() const { return name_; }
  DataType datatype() const { return datatype_; }
  const Shape& shape() const { return shape_; }
  size_t element_count() const { return element_count_; }
  absl::string_view raw() const { return raw_; }

  // Fails unless `T` is the tensor's own element type: nothing is converted.
  template <Element T>
  absl::StatusOr<absl::Span<const T>> Values() const {
    if (datatype_ != *kDataTypeOf<T>) return WrongTypeError(*kDataTypeOf<T>);
    return absl::Span<const T>(reinterpret_cast<const T*>(raw_.data()), element_count_);
  }

  // The elements of a BYTES tensor.
  absl::StatusOr<std::vector<absl::string_view>> Strings() const;

 private:
  Tensor(std::string name, DataType datatype, Shape shape, size_t element_count, std::string raw);

  absl::Status WrongTypeError(DataType wanted) const;

  std::string name_;
  DataType datatype_;
  Shape shape_;
  size_t element_count_;
  std::shared_ptr<const void> owner_;  // Keeps `raw_` alive.
  absl::string_view raw_;
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_TENSOR_H_
