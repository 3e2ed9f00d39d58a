# It takes only the headers of Arrow's C data interface, and links no Arrow.
fenc_library(fenc_frames
  SOURCES column.cc input_frame.cc local_model.cc numbers.cc output_export.cc output_frame.cc
    schema.cc transform.cc
  PUBLIC fenc_engine
  PRIVATE absl::cleanup nlohmann_json::nlohmann_json)
fenc_compile_quickly(fenc_frames output_export.cc schema.cc)
set_source_files_properties(column.cc numbers.cc output_frame.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
