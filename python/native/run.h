// Runs a model on Python's arrays or columns, with the GIL released.
#pragma once

#include <string>
#include <vector>

#include <nanobind/nanobind.h>

#include "frames/local_model.h"
#include "frames/output_frame.h"

namespace fenc::python {

namespace nb = nanobind;
using Names = std::vector<std::string>;

bool UsesGpu(const frames::RowModel& model);

// If any input is on the GPU, so are the outputs, as tensors of that input's framework. Where that
// has no table of functions, `allocate(example, shape, datatype)` makes them. See Inputs for
// `convert` and `like`.
nb::dict RunLocal(const frames::LocalModel& local, const nb::dict& arrays, const Names& outputs,
                  nb::handle convert, nb::handle allocate, nb::handle like);

nb::dict RunRemote(const frames::RowModel& model, const nb::dict& arrays, const Names& outputs,
                   nb::handle convert);

// `columns` have Arrow's PyCapsule interface, and are those that LayOutInputs gives for `named`.
frames::OutputFrame TransformColumns(const frames::RowModel& model, const nb::list& columns,
                                     const Names& named, const Names& outputs, bool rounds);

// The two capsules that `__arrow_c_array__` returns.
nb::tuple ToCapsules(const frames::OutputFrame& frame);

}  // namespace fenc::python
