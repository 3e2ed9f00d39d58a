fenc_library(fenc_ops
  SOURCES attributes.cc block_shuffle.cc label_encoder.cc movement.cc pooling.cc registry.cc
    window_attributes.cc
  PUBLIC fenc_graph fenc_table)
