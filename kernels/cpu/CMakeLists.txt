fenc_library(fenc_cpu
  SOURCES bag.cc columns.cc convolve.cc convolve_runs.cc filter.cc filter_lanes.cc filter_pixels.cc
    general.cc lookup.cc lrn.cc map.cc matmul.cc reduce.cc resample.cc sample.cc
  PUBLIC fenc_core
  PRIVATE hwy::hwy)
