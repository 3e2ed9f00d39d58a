# From an ONNX file to a plan. Most of it runs once for each load.
fenc_library(fenc_planner
  SOURCES planner.cc
    graph/literal.cc
    onnx/checksums.cc onnx/digest.cc onnx/import.cc onnx/model_files.cc onnx/parse_model.cc
    onnx/tensor_import.cc
    ops/arithmetic.cc ops/attributes.cc ops/block_shuffle.cc ops/convolution.cc ops/encoders.cc
    ops/filter_builder.cc ops/filter_draft.cc ops/generators.cc ops/grid_sample.cc ops/movement.cc
    ops/nan_guard.cc ops/normalisation.cc ops/operation.cc ops/pad.cc ops/pixel_ops_builder.cc
    ops/pointwise.cc ops/pooling.cc ops/reduction_draft.cc ops/reductions.cc ops/registry.cc
    ops/resize.cc ops/resize_axis.cc ops/scalers.cc ops/slicing.cc ops/views.cc
    ops/window_attributes.cc
    plan/binding.cc plan/channels_last.cc plan/cost.cc plan/describe.cc plan/evaluate.cc
    plan/fallbacks.cc plan/mark_parameters.cc plan/missing_keys.cc plan/node_parser.cc
    plan/parse_graph.cc plan/place.cc plan/plan.cc plan/prune.cc plan/row_wise.cc plan/scratch.cc
    plan/table_store.cc plan/verify.cc
    fusion/columns/column_compiler.cc fusion/columns/column_trace.cc fusion/columns/fuse_columns.cc
    fusion/columns/name_features.cc fusion/columns/plain_column.cc
    fusion/images/fuse_images.cc fusion/images/image_chain.cc
    hints/column_readers.cc hints/image_hints.cc hints/stand_ins.cc
  PUBLIC fenc_table
  PRIVATE fenc_cpu absl::crc32c absl::flat_hash_map absl::str_format ONNX::onnx_proto
    protobuf::libprotobuf OpenSSL::Crypto $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
fenc_compile_quickly(fenc_planner)
# These run for every element of a table, or for every call or new shape of one.
set_source_files_properties(graph/literal.cc onnx/parse_model.cc plan/binding.cc plan/cost.cc
  plan/scratch.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
set_source_files_properties(ops/filter_builder.cc ops/filter_draft.cc ops/resize_axis.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

if(FENC_CUDA)
  set(cuda_sources runtime/cuda_backend.cc runtime/cuda_stream.cc)
  set(cuda_libraries fenc_cuda)
else()
  set(cuda_sources runtime/no_cuda_backend.cc)
endif()

fenc_library(fenc_engine
  SOURCES call.cc call_builder.cc engine.cc model.cc
    runtime/cpu_backend.cc runtime/executor.cc runtime/program.cc runtime/range_pool.cc
    runtime/runtime.cc ${cuda_sources}
  PUBLIC fenc_planner absl::flat_hash_map
  PRIVATE fenc_cpu absl::str_format ${cuda_libraries})
fenc_compile_quickly(fenc_engine engine.cc)
