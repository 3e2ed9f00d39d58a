# The libraries go by their files, so that the installed package needs no pkg-config.
fenc_library(fenc_codecs
  SOURCES codecs/decode_image_file.cc codecs/jpeg_codec.cc codecs/orientation.cc
    codecs/pack_jpeg_scan.cc codecs/png_codec.cc codecs/read_image_file.cc
  PUBLIC fenc_core
  PRIVATE absl::cleanup PNG::PNG ${exif_LINK_LIBRARIES} ${jpeg_LINK_LIBRARIES}
    ${webp_LINK_LIBRARIES})

# From an ONNX file to a plan. Most of it runs once for each load.
fenc_library(fenc_planner
  SOURCES planner.cc
    delegate/delegate.cc delegate/guards.cc delegate/mend_nodes.cc delegate/ort_api.cc
    delegate/ort_tensors.cc delegate/write_model.cc
    graph/choose_outputs.cc graph/embedding_bag.cc graph/feature_hasher.cc graph/inline_functions.cc
    graph/literal.cc graph/multi_hot.cc graph/pattern.cc graph/sequences.cc graph/sort_nodes.cc
    onnx/checksums.cc onnx/digest.cc onnx/import.cc onnx/model_files.cc onnx/parse_model.cc
    onnx/tensor_import.cc
    ops/arithmetic.cc ops/attributes.cc ops/binning.cc ops/block_shuffle.cc ops/convolution.cc
    ops/bags.cc ops/hashing.cc ops/lists.cc
    ops/decoders.cc ops/encoders.cc ops/filter_builder.cc ops/filter_draft.cc ops/gathers.cc
    ops/generators.cc ops/grid_sample.cc ops/linear.cc ops/movement.cc ops/nan_guard.cc
    ops/normalisation.cc ops/operation.cc ops/pad.cc ops/pixel_ops_builder.cc ops/pointwise.cc
    ops/pooling.cc ops/reduction_draft.cc ops/reductions.cc ops/registry.cc ops/repetition.cc
    ops/resample_builder.cc ops/resize.cc ops/resize_axis.cc ops/routine.cc ops/scalers.cc
    ops/slicing.cc ops/text_cast.cc ops/tile_filter.cc ops/views.cc ops/window_attributes.cc
    plan/binding.cc plan/channels_last.cc plan/cost.cc plan/declared_shapes.cc plan/describe.cc
    plan/evaluate.cc plan/fallbacks.cc plan/image_map.cc plan/integer_keys.cc plan/long_tail.cc
    plan/find_lists.cc plan/mark_parameters.cc plan/missing_keys.cc plan/node_parser.cc
    plan/parse_graph.cc plan/place.cc plan/plan.cc plan/prune.cc plan/row_wise.cc plan/scratch.cc
    plan/table_store.cc plan/verify.cc
    fusion/columns/column_compiler.cc fusion/columns/column_trace.cc fusion/columns/fuse_columns.cc
    fusion/columns/name_features.cc fusion/columns/plain_column.cc
    fusion/bags/fuse_bags.cc fusion/images/fuse_images.cc fusion/images/image_chain.cc
    hints/column_readers.cc hints/export_warnings.cc hints/image_hints.cc hints/stand_ins.cc
  PUBLIC fenc_codecs fenc_table
  PRIVATE fenc_cpu absl::crc32c absl::flat_hash_map absl::str_format ONNX::onnx_proto
    ${ONNXRUNTIME_LIBRARY} protobuf::libprotobuf OpenSSL::Crypto
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
fenc_compile_quickly(fenc_planner)
# These run for every element of a table, or for every call or new shape of one.
set_source_files_properties(graph/literal.cc onnx/parse_model.cc ops/resample_builder.cc
  ops/resize_axis.cc plan/binding.cc plan/cost.cc plan/image_map.cc plan/scratch.cc
  delegate/delegate.cc delegate/guards.cc delegate/ort_api.cc delegate/ort_tensors.cc
  ops/routine.cc ops/text_cast.cc ops/tile_filter.cc plan/missing_keys.cc plan/table_store.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
set_source_files_properties(ops/filter_builder.cc ops/filter_draft.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

if(FENC_CUDA)
  set(cuda_sources runtime/cuda_backend.cc runtime/cuda_jpeg.cc runtime/cuda_stream.cc
    runtime/cuda_wait.cc)
  set(cuda_libraries fenc_cuda)
else()
  set(cuda_sources runtime/no_cuda_backend.cc)
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(triton_config ${generated}/engine/repository/triton_config.pb)
add_custom_command(
  OUTPUT ${triton_config}.cc ${triton_config}.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/repository/triton_config.proto
  DEPENDS repository/triton_config.proto
  COMMENT "Generating the sources for config.pbtxt"
  VERBATIM)
add_custom_target(fenc_triton_config_sources DEPENDS ${triton_config}.cc ${triton_config}.h)

set(loading_sources engine.cc self_test.cc
  repository/choice.cc repository/memory_budget.cc repository/plan_model.cc repository/reshape.cc
  repository/scan.cc repository/settings.cc repository/settings_watch.cc
  repository/triton_config.cc repository/wholeness.cc
  updates/compact.cc updates/follower.cc updates/log.cc updates/tables.cc updates/writer.cc)
fenc_library(fenc_engine
  SOURCES call.cc call_builder.cc image_binder.cc model.cc ${loading_sources} ${triton_config}.cc
    runtime/cpu_backend.cc runtime/decode_to_gpu.cc runtime/executor.cc runtime/host_pool.cc
    runtime/gpu_texts.cc runtime/map_images.cc runtime/program.cc runtime/range_pool.cc runtime/run_routine.cc
    runtime/runtime.cc updates/changes.cc updates/delta_file.cc updates/overlay.cc
    updates/stored_model.cc ${cuda_sources}
  PUBLIC fenc_planner absl::flat_hash_map
  PRIVATE fenc_cpu absl::str_format ONNX::onnx_proto protobuf::libprotobuf yaml-cpp::yaml-cpp ${cuda_libraries}
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(fenc_engine SYSTEM PRIVATE ${generated})
add_dependencies(fenc_engine fenc_triton_config_sources)
fenc_compile_quickly(fenc_engine ${loading_sources})
set_source_files_properties(${triton_config}.cc PROPERTIES COMPILE_OPTIONS -w)
