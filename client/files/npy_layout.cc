#include "client/files/npy_layout.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <vector>

namespace fenc::client {
namespace {

void SwapByteOrder(size_t element_size, std::string& data) {
  for (size_t offset = 0; offset < data.size(); offset += element_size) {
    std::reverse(data.data() + offset, data.data() + offset + element_size);
  }
}

std::string ToRowMajor(const Shape& shape, size_t element_size, const std::string& column_major) {
  struct Axis {
    size_t size;
    size_t stride;  // In bytes of `column_major`.
    size_t index;
  };
  std::vector<Axis> axes;
  size_t stride = element_size;
  for (const int64_t dimension : shape) {
    const auto size = static_cast<size_t>(dimension);
    axes.push_back({.size = size, .stride = stride, .index = 0});
    stride *= size;
  }
  std::ranges::reverse(axes);  // The result's last axis moves fastest.

  std::string row_major(column_major.size(), '\0');
  size_t source = 0;
  for (size_t target = 0; target < row_major.size(); target += element_size) {
    std::memcpy(&row_major[target], &column_major[source], element_size);
    for (Axis& axis : axes) {
      source += axis.stride;
      if (++axis.index < axis.size) break;
      source -= axis.stride * axis.size;
      axis.index = 0;
    }
  }
  return row_major;
}

}  // namespace

std::string ToWireLayout(const NpyHeader& header, std::string data) {
  const size_t element_size = SizeOf(header.datatype);
  if (header.big_endian) SwapByteOrder(element_size, data);
  if (header.fortran_order) return ToRowMajor(header.shape, element_size, data);
  return data;
}

}  // namespace fenc::client
