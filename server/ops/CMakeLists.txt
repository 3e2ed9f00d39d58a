fenc_library(fenc_ops
  SOURCES arithmetic.cc attributes.cc block_shuffle.cc convolution.cc encoders.cc filter_builder.cc
    filter_draft.cc generators.cc grid_sample.cc movement.cc nan_guard.cc normalisation.cc
    operation.cc pad.cc
    pointwise.cc pooling.cc reduction_draft.cc reductions.cc registry.cc resize.cc resize_axis.cc
    scalers.cc slicing.cc tone_builder.cc views.cc window_attributes.cc
  PUBLIC fenc_graph fenc_table)
fenc_compile_quickly(fenc_ops)
# These run for every new size of image.
set_source_files_properties(filter_builder.cc filter_draft.cc resize_axis.cc
  PROPERTIES COMPILE_OPTIONS -O1)
