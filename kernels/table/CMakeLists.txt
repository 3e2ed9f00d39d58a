fenc_library(fenc_table
  SOURCES delta_index.cc hash_index.cc index.cc parallel_for.cc pilot_search.cc sorted_index.cc
    table.cc text_table.cc
  PUBLIC fenc_core)
