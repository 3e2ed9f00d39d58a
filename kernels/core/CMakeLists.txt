fenc_library(fenc_core
  SOURCES map_step.cc text_key.cc
  PUBLIC fenc_base
  PRIVATE absl::hash)
