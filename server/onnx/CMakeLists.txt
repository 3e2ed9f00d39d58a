fenc_library(fenc_onnx
  SOURCES import.cc model_files.cc tensor_import.cc
  PUBLIC fenc_graph
  PRIVATE onnx_proto absl::cleanup)
fenc_compile_quickly(fenc_onnx)
