set(generated ${PROJECT_BINARY_DIR}/generated)
set(triton_config ${generated}/server/models/triton_config.pb)
add_custom_command(
  OUTPUT ${triton_config}.cc ${triton_config}.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/triton_config.proto
  DEPENDS triton_config.proto
  COMMENT "Generating the sources for config.pbtxt"
  VERBATIM)
add_custom_target(fenc_triton_config_sources DEPENDS ${triton_config}.cc ${triton_config}.h)
add_dependencies(fenc_proto_sources fenc_triton_config_sources)

fenc_library(fenc_models
  SOURCES choice.cc load.cc loader.cc memory_budget.cc model_versions.cc packing.cc repack.cc
    repository.cc reshape.cc scan.cc settings.cc settings_watch.cc statistics.cc triton_config.cc
    wholeness.cc ${triton_config}.cc
  PUBLIC fenc_batching
  PRIVATE protobuf::libprotobuf spdlog::spdlog yaml-cpp::yaml-cpp)
target_include_directories(fenc_models SYSTEM PRIVATE ${generated})
add_dependencies(fenc_models fenc_triton_config_sources)
fenc_compile_quickly(fenc_models)
set_source_files_properties(${triton_config}.cc PROPERTIES COMPILE_OPTIONS -w)
