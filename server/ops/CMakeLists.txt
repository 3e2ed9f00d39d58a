fenc_library(fenc_ops
  SOURCES arithmetic.cc attributes.cc block_shuffle.cc encoders.cc generators.cc movement.cc
    operation.cc pooling.cc reductions.cc registry.cc scalers.cc slicing.cc views.cc
    window_attributes.cc
  PUBLIC fenc_graph fenc_table)
fenc_compile_quickly(fenc_ops)
