// Python's arrays as tensors, and back. Numbers are not copied.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nanobind/nanobind.h>

#include "base/tensor.h"
#include "base/tensor_type.h"
#include "base/text.h"
#include "python/native/dlpack.h"

namespace fenc {
struct Plan;
}

namespace fenc::python {

// Holds a call's inputs in place, so that they can be read without the GIL. Making and destroying
// it need the GIL.
class Inputs {
 public:
  // `convert(name, value)` is asked for an array in place of any value that cannot be read as it
  // is. `like` is None, or a tensor that counts as an input on the GPU. With the model's `plan`,
  // image files are not copied.
  Inputs(const nb::dict& arrays, nb::handle convert, nb::handle like = nb::none(),
         const Plan* plan = nullptr);

  std::span<const TensorView> tensors() const { return tensors_; }

  struct Gpu {
    nb::object example;  // One of the tensors that are there.
    DLDevice device;
    void* stream = nullptr;  // All that the caller has queued for them comes before its end.
    // Every input is of one framework that shows its stream, and so will keep to the stream's order
    // when it reads the outputs or reuses the inputs' memory.
    bool keeps_order = false;
  };
  // Nothing if every input is on the host.
  const std::optional<Gpu>& gpu() const { return gpu_; }

 private:
  struct Held {
    Held() = default;
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() { PyBuffer_Release(&buffer); }

    nb::object name;
    nb::object owner;
    Py_buffer buffer{};
    Shape shape;
    std::string text;
    absl::InlinedVector<Text, 1> index;  // Into `text`.
    std::vector<nb::object> file_owners;
    std::vector<std::string_view> files;
    std::unique_ptr<Held> offsets;  // For a fenc.Texts.
  };

  // Each is false if the value needs converting.
  bool Add(std::string_view name, nb::handle value, Held& held);
  bool AddBuffer(std::string_view name, Held& held);
  bool AddDlpack(std::string_view name, nb::handle value, Held& held);

  void AddOffsetTexts(std::string_view name, nb::handle texts, Held& held);
  void AddTexts(std::string_view name, std::span<PyObject* const> items, Held& held);

  void NoteGpu(nb::handle value, DLDevice device);
  bool HoldsFiles(std::string_view name) const;

  const Plan* plan_;
  std::vector<Held> held_;
  std::vector<TensorView> tensors_;
  std::optional<Gpu> gpu_;
};

// A NumPy array that keeps `owner` alive.
nb::object ToNumpy(DataType type, std::span<const int64_t> shape, void* data, nb::handle owner);

// Text becomes an array of str; or of bytes, if any of it is not UTF-8.
nb::object ToNumpy(Tensor tensor);

}  // namespace fenc::python
