fenc_library(fenc_cpu
  SOURCES columns.cc general.cc lookup.cc map.cc reduce.cc window.cc
  PUBLIC fenc_core
  PRIVATE hwy::hwy)
