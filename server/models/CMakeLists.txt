fenc_library(fenc_models
  SOURCES load.cc loader.cc memory_budget.cc model_versions.cc repository.cc scan.cc settings.cc
    statistics.cc warm_up.cc
  PUBLIC fenc_batching fenc_onnx
  PRIVATE spdlog::spdlog yaml-cpp::yaml-cpp)
fenc_compile_quickly(fenc_models)
