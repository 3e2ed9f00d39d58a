fenc_library(fenc_graph
  SOURCES quote.cc tensor.cc
  PUBLIC fenc_core absl::inlined_vector
  PRIVATE nlohmann_json::nlohmann_json)
