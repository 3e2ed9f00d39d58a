fenc_library(fenc_protocol
  SOURCES metadata.cc
  PUBLIC fenc_serving fenc_proto)
target_compile_definitions(fenc_protocol PRIVATE FENC_VERSION="${PROJECT_VERSION}")
fenc_compile_quickly(fenc_protocol)
