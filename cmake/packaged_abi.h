// The ASan build includes this ahead of every file. Under ASan, the headers of abseil and protobuf
// change their classes' layouts and mark unused memory. Their packaged libraries were compiled
// without it and do neither, so the headers must not either. ASan itself stays on.
#pragma once

#include <absl/base/config.h>

#undef ABSL_HAVE_ADDRESS_SANITIZER
