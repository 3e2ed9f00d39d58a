// The package's side of table updates. fenc/_updates.py converts the arrays first.
#pragma once

#include <nanobind/nanobind.h>

namespace fenc::python {

void DefineUpdates(nanobind::module_& module);

}  // namespace fenc::python
