// Tensors of PyTorch, CuPy, JAX and their like, through DLPack.
// https://dmlc.github.io/dlpack/latest/
//
// DLPack has two ways in. Every framework has the method __dlpack__, which costs microseconds. Some
// also have a table of C functions, which costs next to nothing.
#pragma once

#include <optional>

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include "base/tensor_type.h"

namespace fenc::python {

namespace nb = nanobind;

// The table of the tensor's framework, or null if it has none that this was built for.
const DLPackExchangeAPI* ExchangeOf(nb::handle tensor);

// What is returned is valid while `owner` lives. The work that the caller has queued on a GPU
// tensor comes before any that is queued on `stream` from now on, unless the framework has a table:
// the stream to follow is then that of CurrentStream.
DLTensor ViewDlpack(nb::handle tensor, void* stream, nb::object& owner);
void* CurrentStream(const DLPackExchangeAPI& exchange, DLDevice device);

// A tensor from the framework's own allocator, and where its elements are.
nb::object AllocateDlpack(const DLPackExchangeAPI& exchange, DLDevice device,
                          const TensorType& type, void*& data);

inline bool IsOnGpu(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged;
}
inline void* DataOf(const DLTensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}
bool IsRowMajor(const DLTensor& tensor);

std::optional<DataType> FromDlpack(DLDataType type);
DLDataType ToDlpack(DataType type);

}  // namespace fenc::python
