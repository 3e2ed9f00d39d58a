fenc_library(fenc_cpu
  SOURCES lookup.cc map.cc reduce.cc window.cc
  PUBLIC fenc_core
  PRIVATE hwy::hwy)
