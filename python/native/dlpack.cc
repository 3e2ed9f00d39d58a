#include "python/native/dlpack.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/status.h"
#include "python/native/errors.h"

namespace fenc::python {

const DLPackExchangeAPI* ExchangeOf(nb::handle tensor) {
  // A call's tensors are nearly always of one type. Holding it keeps its address from being reused.
  static auto& last_type = *new nb::object();
  static const DLPackExchangeAPI* last_table = nullptr;
  if (tensor.type().is(last_type)) return last_table;
  const nb::object capsule = nb::getattr(tensor.type(), "__dlpack_c_exchange_api__", nb::none());
  const DLPackExchangeAPI* table = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    table = static_cast<const DLPackExchangeAPI*>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  }
  const bool usable = table != nullptr && table->header.version.major == DLPACK_MAJOR_VERSION &&
                      table->dltensor_from_py_object_no_sync != nullptr;
  last_type = nb::borrow(tensor.type());
  return last_table = usable ? table : nullptr;
}

DLTensor ViewDlpack(nb::handle tensor, void* stream, nb::object& owner) {
  if (const DLPackExchangeAPI* exchange = ExchangeOf(tensor)) {
    DLTensor view{.device = {kDLCPU, 0}};
    if (exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &view) != 0)
      throw nb::python_error();
    owner = nb::borrow(tensor);
    return view;
  }
  const auto device_type = nb::cast<int>(nb::int_(tensor.attr("__dlpack_device__")()[0]));
  if (IsOnGpu({static_cast<DLDeviceType>(device_type), 0})) {
    // DLPack calls CUDA's default stream 1.
    owner = tensor.attr("__dlpack__")(
        nb::arg("stream") = stream != nullptr ? reinterpret_cast<uintptr_t>(stream) : 1);
  } else {
    owner = tensor.attr("__dlpack__")();
  }
  // The capsule keeps its name, and so frees the tensor when it goes.
  const auto* managed =
      static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(owner.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  return managed->dl_tensor;
}

void* CurrentStream(const DLPackExchangeAPI& exchange, DLDevice device) {
  void* stream = nullptr;
  if (exchange.current_work_stream(device.device_type, device.device_id, &stream) != 0)
    throw nb::python_error();
  return stream;
}

nb::object AllocateDlpack(const DLPackExchangeAPI& exchange, DLDevice device,
                          const TensorType& type, void*& data) {
  Shape shape = type.shape;
  DLTensor wanted{
      .device = device, .ndim = type.rank(), .dtype = ToDlpack(type.dtype), .shape = shape.data()};
  DLManagedTensorVersioned* made = nullptr;
  std::string problem;
  const auto keep = [](void* kept, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(kept) = message;
  };
  if (exchange.managed_tensor_allocator(&wanted, &made, &problem, keep) != 0) {
    Raise(absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate an output of ", ToString(type), ": ", problem)));
  }
  data = DataOf(made->dl_tensor);
  void* tensor = nullptr;
  if (exchange.managed_tensor_to_py_object_no_sync(made, &tensor) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(tensor));
}

bool IsRowMajor(const DLTensor& tensor) {
  if (tensor.strides == nullptr || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0)
    return true;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

DLDataType ToDlpack(DataType type) {
  uint8_t code = IsFloat(type) ? kDLFloat : NameOf(type)[0] == 'U' ? kDLUInt : kDLInt;
  if (type == DataType::kBool) code = kDLBool;
  if (type == DataType::kBf16) code = kDLBfloat;
  if (type == DataType::kBytes) code = kDLOpaqueHandle;
  return {code, static_cast<uint8_t>(8 * SizeOf(type)), 1};
}

std::optional<DataType> FromDlpack(DLDataType type) {
  // By code and by bytes. Every input of every call comes here.
  static const auto types = [] {
    std::array<std::array<std::optional<DataType>, 9>, kDLBool + 1> table{};
    for (const DataType each : AllDataTypes()) {
      if (each != DataType::kBytes) table[ToDlpack(each).code][SizeOf(each)] = each;
    }
    return table;
  }();
  if (type.lanes != 1 || type.code > kDLBool || type.bits > 64 || type.bits % 8 != 0)
    return std::nullopt;
  return types[type.code][type.bits / 8];
}

}  // namespace fenc::python
