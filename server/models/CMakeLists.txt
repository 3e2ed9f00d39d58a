fenc_library(fenc_models
  SOURCES load.cc loader.cc model_versions.cc packing.cc repack.cc repository.cc statistics.cc
  PUBLIC fenc_batching
  PRIVATE spdlog::spdlog)
fenc_compile_quickly(fenc_models)
