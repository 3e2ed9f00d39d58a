fenc_library(fenc_core
  SOURCES dtype.cc host_buffer.cc map_step.cc text.cc
  PUBLIC absl::status absl::statusor absl::strings
  PRIVATE absl::hash)
