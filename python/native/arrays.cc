#include "python/native/arrays.h"

#include <algorithm>
#include <utility>

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "base/status.h"
#include "base/text.h"
#include "engine/plan/plan.h"
#include "python/native/errors.h"

namespace fenc::python {
namespace {

// From a format of Python's struct module, in this machine's byte order.
std::optional<DataType> TypeOfBuffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format != nullptr ? buffer.format : "B";
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  if (format.size() != 1) return std::nullopt;
  const auto bits = static_cast<uint8_t>(8 * buffer.itemsize);
  for (const auto& [letters, code] : {std::pair<std::string_view, uint8_t>{"bhilq", kDLInt},
                                      {"efd", kDLFloat},
                                      {"BHILQ", kDLUInt},
                                      {"?", kDLBool}}) {
    if (letters.find(format[0]) != std::string_view::npos) return FromDlpack({code, bits, 1});
  }
  return std::nullopt;
}

bool IsText(PyObject* item) { return PyUnicode_Check(item) || PyBytes_Check(item); }

std::string_view BytesOf(PyObject* text) {
  Py_ssize_t size = 0;
  const char* bytes =
      PyBytes_Check(text) ? PyBytes_AsString(text) : PyUnicode_AsUTF8AndSize(text, &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<size_t>(PyBytes_Check(text) ? PyBytes_Size(text) : size)};
}

// A NumPy masked array's buffer has the hidden elements too.
bool IsMasked(nb::handle array) {
  static auto& plain_type = *new nb::object();
  if (array.type().is(plain_type)) return false;
  if (nb::hasattr(array.type(), "filled")) return true;
  plain_type = nb::borrow(array.type());
  return false;
}

}  // namespace

Inputs::Inputs(const nb::dict& arrays, nb::handle convert, nb::handle like, const Plan* plan)
    : plan_(plan), held_(arrays.size()) {
  if (!like.is_none()) {
    if (!nb::hasattr(like, "__dlpack__")) throw nb::type_error("like must be a tensor");
    nb::object owner;
    const DLDevice device = ViewDlpack(like, nullptr, owner).device;
    if (IsOnGpu(device)) NoteGpu(like, device);
  }
  tensors_.reserve(held_.size());
  // Converting runs Python, which may let another thread change the dict.
  std::vector<nb::object> values;
  values.reserve(held_.size());
  for (const auto [name, value] : arrays) {
    if (!PyUnicode_Check(name.ptr())) throw nb::type_error("the inputs' names must be str");
    held_[values.size()].name = nb::borrow(name);
    values.push_back(nb::borrow(value));
  }
  // A framework with a table chooses the stream, and the others then queue behind that one.
  for (const bool has_table : {true, false}) {
    for (size_t i = 0; i < values.size(); ++i) {
      if ((ExchangeOf(values[i]) != nullptr) != has_table) continue;
      const std::string_view name = BytesOf(held_[i].name.ptr());
      if (Add(name, values[i], held_[i])) continue;
      if (PyTuple_Check(values[i].ptr()) && nb::hasattr(values[i], "offsets")) {
        AddOffsetTexts(name, values[i], held_[i]);
        continue;
      }
      // NumPy's own strings have lost the zero bytes at their ends, which a file may have.
      const bool may_be_cut =
          HoldsFiles(name) && nb::hasattr(values[i], "dtype") &&
          nb::getattr(values[i].attr("dtype"), "kind", nb::none()).equal(nb::str("S"));
      if (!may_be_cut && Add(name, convert(held_[i].name, values[i]), held_[i])) continue;
      if (HoldsFiles(name)) {
        Raise(Invalid("input ", Quote(name),
                      ": expected a list of each file's bytes, as "
                      "Path.read_bytes gives them, or an array of those with dtype=object"));
      }
      Raise(Invalid("input ", Quote(name), ": it is not an array of numbers or of text"));
    }
  }
  const DLPackExchangeAPI* exchange = gpu_ ? ExchangeOf(gpu_->example) : nullptr;
  if (exchange != nullptr) {
    gpu_->keeps_order = std::ranges::all_of(
        values, [&](nb::handle value) { return ExchangeOf(value) == exchange; });
  }
}

void Inputs::NoteGpu(nb::handle value, DLDevice device) {
  const DLPackExchangeAPI* exchange = ExchangeOf(value);
  gpu_ = {nb::borrow(value), device,
          exchange != nullptr ? CurrentStream(*exchange, device) : nullptr};
}

bool Inputs::HoldsFiles(std::string_view name) const {
  return plan_ != nullptr && !plan_->image_maps.empty() &&
         std::ranges::any_of(plan_->inputs, [&](const Port& port) {
           return port.hints.holds_files && port.name == name;
         });
}

bool Inputs::Add(std::string_view name, nb::handle value, Held& held) {
  if (IsText(value.ptr())) return false;
  if (PyList_Check(value.ptr())) {
    absl::InlinedVector<PyObject*, 8> items(PyList_Size(value.ptr()));
    for (Py_ssize_t i = 0; i < std::ssize(items); ++i) items[i] = PyList_GetItem(value.ptr(), i);
    if (items.empty() || !IsText(items[0])) return false;
    held.shape = {std::ssize(items)};
    AddTexts(name, items, held);
    return true;
  }
  if (PyObject_CheckBuffer(value.ptr()) != 0) {
    if (IsMasked(value)) return false;
    if (PyObject_GetBuffer(value.ptr(), &held.buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0)
      return AddBuffer(name, held);
    PyErr_Clear();  // It has gaps, or is on a GPU.
    held.buffer = {};
    if (nb::hasattr(value, "__array_interface__")) return false;
  }
  if (ExchangeOf(value) != nullptr) return AddDlpack(name, value, held);
  // An Arrow array has DLPack's methods even when it holds what DLPack cannot.
  return nb::hasattr(value, "__dlpack__") && !nb::hasattr(value, "null_count") &&
         AddDlpack(name, value, held);
}

bool Inputs::AddBuffer(std::string_view name, Held& held) {
  const Py_buffer& buffer = held.buffer;
  held.shape.assign(buffer.shape, buffer.shape + buffer.ndim);
  const std::optional<DataType> type = TypeOfBuffer(buffer);
  if (type && reinterpret_cast<uintptr_t>(buffer.buf) % buffer.itemsize == 0) {
    tensors_.push_back({name, *type, held.shape, buffer.buf, buffer.len});
    return true;
  }
  if (buffer.format != nullptr && std::string_view(buffer.format) == "O") {
    const std::span items(static_cast<PyObject* const*>(buffer.buf), Product(held.shape));
    if (items.empty() || IsText(items[0])) {
      AddTexts(name, items, held);
      return true;
    }
  }
  PyBuffer_Release(&held.buffer);
  return false;
}

bool Inputs::AddDlpack(std::string_view name, nb::handle value, Held& held) {
  const DLTensor tensor = ViewDlpack(value, gpu_ ? gpu_->stream : nullptr, held.owner);
  const std::optional<DataType> type = FromDlpack(tensor.dtype);
  const bool on_gpu = IsOnGpu(tensor.device);
  const auto refuse = [&](const auto&... why) {
    Raise(Invalid("input ", Quote(name), ": ", why...));
  };
  if (!type) refuse("its elements are of no type that a model takes");
  if (!on_gpu && tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost)
    refuse("it is on neither the host nor a CUDA device");
  if (!IsRowMajor(tensor)) return false;
  if (on_gpu && !gpu_) NoteGpu(value, tensor.device);
  if (on_gpu && tensor.device.device_id != gpu_->device.device_id) {
    refuse("it is on cuda:", tensor.device.device_id,
           ", but another input is on cuda:", gpu_->device.device_id);
  }
  held.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  tensors_.push_back({name, *type, held.shape, DataOf(tensor), Product(held.shape) * SizeOf(*type),
                      on_gpu ? Memory::kGpu : Memory::kPageable});
  return true;
}

void Inputs::AddOffsetTexts(std::string_view name, nb::handle texts, Held& held) {
  held.offsets = std::make_unique<Held>();
  const auto take = [&](const char* part, Held& holder) {
    if (!Add(name, texts.attr(part), holder)) {
      Raise(Invalid("input ", Quote(name), ": the ", part,
                    " of its Texts must be a contiguous array"));
    }
    const TensorView view = tensors_.back();
    tensors_.pop_back();
    return view;
  };
  const TensorView offsets = take("offsets", *held.offsets);
  TensorView text = take("data", held);
  const int64_t count = Product(offsets.shape) - 1;
  if ((offsets.datatype != DataType::kInt32 && offsets.datatype != DataType::kUint32) ||
      count < 0 || text.datatype != DataType::kUint8 ||
      (offsets.memory != text.memory && text.bytes > 0)) {
    Raise(Invalid("input ", Quote(name),
                  ": Texts takes N + 1 offsets of INT32 and data of UINT8, on one device"));
  }
  std::vector<int64_t> shape = {count};
  if (const nb::object given = texts.attr("shape"); !given.is_none())
    shape = nb::cast<std::vector<int64_t>>(given);
  held.shape.assign(shape.begin(), shape.end());
  if (ByteSize({DataType::kUint8, held.shape}).value_or(-1) != count) {
    Raise(Invalid("input ", Quote(name), ": its offsets are for ", count, " strings, not ",
                  FormatShape(shape)));
  }
  text = {name, DataType::kBytes, held.shape, text.data, text.bytes, offsets.memory};
  text.offsets = static_cast<const uint32_t*>(offsets.data);
  tensors_.push_back(text);
}

void Inputs::AddTexts(std::string_view name, std::span<PyObject* const> items, Held& held) {
  size_t size = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!IsText(items[i])) {
      Raise(Invalid("input ", Quote(name), ": element ", i, " is ", nb::inst_name(items[i]).c_str(),
                    ", not str or bytes; for nulls, use transform"));
    }
    const size_t length = BytesOf(items[i]).size();
    if (length > UINT32_MAX)
      Raise(Invalid("input ", Quote(name), ": element ", i, " is over 4 GiB"));
    size += kTextHeaderBytes + length;
  }
  if (HoldsFiles(name)) {
    for (PyObject* item : items)
      held.files.push_back(BytesOf(held.file_owners.emplace_back(nb::borrow(item)).ptr()));
    tensors_.push_back({.name = name,
                        .datatype = DataType::kBytes,
                        .shape = held.shape,
                        .data = held.files.data(),
                        .bytes = static_cast<int64_t>(std::span(held.files).size_bytes()),
                        .as_views = true});
    return;
  }
  held.text.resize(size);
  char* next = held.text.data();
  held.index.reserve(items.size());
  for (PyObject* item : items)
    held.index.push_back(std::exchange(next, WriteText(BytesOf(item), next)));
  tensors_.push_back({.name = name,
                      .datatype = DataType::kBytes,
                      .shape = held.shape,
                      .data = static_cast<const void*>(held.index.data()),
                      .bytes = static_cast<int64_t>(items.size() * sizeof(Text)),
                      .indexed = true});
}

nb::object ToNumpy(DataType type, std::span<const int64_t> shape, void* data, nb::handle owner) {
  if (type == DataType::kBf16) {  // NumPy has none of its own.
    return ToNumpy(DataType::kUint16, shape, data, owner)
        .attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  const absl::InlinedVector<size_t, 6> sizes(shape.begin(), shape.end());
  const DLDataType element = ToDlpack(type);
  nb::object array = nb::ndarray<nb::numpy>(data, sizes.size(), sizes.data(), owner, nullptr,
                                            {element.code, element.bits, element.lanes})
                         .cast();
  // nanobind gives 64-bit integers as numpy.longlong, which is another type than numpy.int64.
  if (IsFloat(type) || SizeOf(type) != 8) return array;
  return array.attr("view")(type == DataType::kInt64 ? "i8" : "u8");
}

nb::object ToNumpy(Tensor tensor) {
  if (tensor.datatype() != DataType::kBytes) {
    auto* kept = new Tensor(std::move(tensor));
    const nb::capsule owner(kept, [](void* owned) noexcept { delete static_cast<Tensor*>(owned); });
    // Nothing else has this tensor, so the array may be written to.
    return ToNumpy(kept->datatype(), kept->shape(), const_cast<void*>(kept->view().data), owner);
  }
  const std::vector<std::string_view> strings = OrRaise(tensor.Strings());
  const bool is_utf8 = std::ranges::all_of(strings, IsUtf8);
  nb::list items;
  for (const std::string_view text : strings) {
    items.append(is_utf8 ? nb::object(nb::str(text.data(), text.size()))
                         : nb::bytes(text.data(), text.size()));
  }
  nb::list shape;
  for (const int64_t size : tensor.shape()) shape.append(size);
  return nb::module_::import_("numpy").attr("array")(items, "O").attr("reshape")(shape);
}

}  // namespace fenc::python
