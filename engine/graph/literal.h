// A tensor whose elements are known when the model is loaded: an initializer or an attribute.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "base/host_buffer.h"
#include "base/tensor_type.h"

namespace fenc {

// From ONNX's TensorProto.DataType.
absl::StatusOr<DataType> DataTypeOfOnnxCode(int64_t code);
int OnnxCodeOf(DataType type);

// It is laid out as steps read it, so strings are pointers (see base/text.h). Their data also owns
// the bytes that they point to.
struct Literal {
  static Literal List(std::vector<int64_t> integers);
  static Literal Scalar(DataType dtype, int64_t word);
  static Literal Texts(std::span<const std::string_view> strings, const Shape& shape);

  // Each element as a word; see word.h.
  std::vector<int64_t> Words() const;

  int64_t size() const { return Product(type.shape); }
  template <typename T>
  std::span<const T> values() const {
    return {data.data<T>(), static_cast<size_t>(size())};
  }

  TensorType type;
  HostBuffer data;
  bool is_list = false;  // For an attribute: the file has a list, and not a tensor.
};

}  // namespace fenc
