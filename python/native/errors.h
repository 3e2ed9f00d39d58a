// Turns a Status into the Python exception for its code.
#pragma once

#include <utility>

#include <absl/status/statusor.h>
#include <nanobind/nanobind.h>

#include "base/quote.h"

namespace fenc::python {

namespace nb = nanobind;

// These need the GIL.

[[noreturn]] inline void Raise(const absl::Status& status) {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();  // A signal's handler ended the call.
  const nb::object error = nb::module_::import_("fenc.errors")
                               .attr("from_status")(absl::StatusCodeToString(status.code()).c_str(),
                                                    Printable(status.message()).c_str());
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

inline void OrRaise(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  OrRaise(result.status());
  return *std::move(result);
}

// Runs `work` while other Python threads go on, and raises its error.
template <typename Work>
auto WithoutGil(const Work& work) {
  return OrRaise([&] {
    const nb::gil_scoped_release release;
    return work();
  }());
}

}  // namespace fenc::python
