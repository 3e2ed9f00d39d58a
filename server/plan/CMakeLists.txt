fenc_library(fenc_plan
  SOURCES binding.cc channels_last.cc describe.cc fold_constants.cc parse_graph.cc place.cc plan.cc
    planner.cc prune.cc
  PUBLIC fenc_ops
  PRIVATE fenc_cpu absl::flat_hash_map absl::str_format nlohmann_json::nlohmann_json)
