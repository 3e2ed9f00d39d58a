fenc_library(fenc_models
  SOURCES load.cc repository.cc scan.cc settings.cc statistics.cc
  PUBLIC fenc_batching fenc_onnx
  PRIVATE spdlog::spdlog $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
fenc_compile_quickly(fenc_models)
