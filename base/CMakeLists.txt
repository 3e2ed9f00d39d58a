fenc_library(fenc_base
  SOURCES container_limits.cc data_type.cc file_lock.cc host_buffer.cc open_file.cc plan_text.cc
    quote.cc staged_file.cc tensor.cc tensor_type.cc text.cc text_dictionary.cc text_offsets.cc
    thread_pool.cc token_file.cc
  PUBLIC absl::function_ref absl::inlined_vector absl::span absl::status absl::statusor
    absl::strings Threads::Threads
  PRIVATE absl::str_format utf8_range::utf8_validity
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
