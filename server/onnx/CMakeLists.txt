fenc_library(fenc_onnx
  SOURCES digest.cc import.cc model_files.cc open_file.cc parse_model.cc tensor_import.cc
  PUBLIC fenc_graph
  PRIVATE ONNX::onnx_proto OpenSSL::Crypto absl::crc32c)
fenc_compile_quickly(fenc_onnx)
set_source_files_properties(parse_model.cc PROPERTIES COMPILE_OPTIONS -O2)
