fenc_library(fenc_plan
  SOURCES binding.cc channels_last.cc column_compiler.cc column_readers.cc column_trace.cc cost.cc
    describe.cc evaluate.cc fallbacks.cc fuse_columns.cc fuse_images.cc image_chain.cc
    image_hints.cc mark_parameters.cc name_features.cc node_parser.cc parse_graph.cc place.cc
    plain_column.cc plan.cc planner.cc prune.cc row_wise.cc stand_ins.cc table_store.cc
  PUBLIC fenc_ops
  PRIVATE fenc_cpu absl::flat_hash_map absl::str_format nlohmann_json::nlohmann_json)
fenc_compile_quickly(fenc_plan)
set_source_files_properties(binding.cc PROPERTIES COMPILE_OPTIONS -O2)
