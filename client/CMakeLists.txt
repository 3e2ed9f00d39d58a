# The library. Its public headers are the ones directly in this folder.
fenc_library(fenc_client
  SOURCES client.cc client_regions.cc infer.cc shared_memory.cc
          internal/address.cc internal/callback_thread.cc internal/connection.cc
          internal/credentials.cc internal/endpoint.cc internal/file_start.cc internal/raw_call.cc
          internal/raw_stream.cc internal/retry.cc internal/tls.cc internal/token.cc internal/wire.cc
  PUBLIC absl::time fenc_base
  PRIVATE absl::cleanup absl::random_random absl::str_format absl::synchronization fenc_proto
          gRPC::grpc++)

fenc_library(fenc_client_image
  SOURCES image/image_input.cc image/image_limits.cc image/image_output.cc image/image_shape.cc
          image/pixels.cc
  PUBLIC fenc_client fenc_codecs
  PRIVATE absl::str_format)

fenc_library(fenc_client_files
  SOURCES files/file_format.cc files/npy.cc files/npy_dtype.cc files/npy_header.cc
          files/npy_layout.cc files/photo_files.cc files/tensor_file.cc
  PUBLIC fenc_client_image
  PRIVATE absl::str_format nlohmann_json::nlohmann_json)

fenc_library(fenc_client_csv
  SOURCES csv/batch.cc csv/cell.cc csv/columns.cc csv/header.cc csv/number.cc csv/reader.cc
          csv/record_reader.cc csv/row_reader.cc csv/writer.cc
  PUBLIC absl::str_format fenc_client_files fenc_frames)

# The Python package uses this one too.
fenc_library(fenc_client_pinned SOURCES rows/pinned_model.cc PUBLIC fenc_client fenc_frames)

fenc_library(fenc_client_bench
  SOURCES bench/dataset.cc bench/load.cc bench/random_data.cc bench/report.cc bench/tally.cc
          bench/workload.cc
  PUBLIC fenc_client
  PRIVATE absl::str_format fenc_proto gRPC::grpc++ nlohmann_json::nlohmann_json)

fenc_library(fenc_client_cli
  SOURCES cli/bench_command.cc cli/bench_inputs.cc cli/command_line.cc cli/describe_command.cc
          cli/file_binding.cc cli/infer_command.cc cli/infer_photos.cc cli/model_hints.cc
          cli/models_command.cc cli/plan.cc cli/progress.cc cli/table_command.cc cli/terminal.cc
          cli/transform_command.cc cli/update_command.cc cli/verify_command.cc
          rows/arrow_batch.cc rows/int96.cc rows/open_rows.cc rows/parquet.cc rows/row_source.cc
          rows/row_stream.cc rows/save_rows.cc
          table/column_type.cc table/duplicates.cc table/model_folder.cc table/onnx_model.cc
          table/source.cc table/stored_column.cc table/table.cc table/vectors.cc
  PUBLIC fenc_client_bench fenc_client_csv fenc_client_pinned nlohmann_json::nlohmann_json
  PRIVATE absl::cleanup absl::str_format CLI11::CLI11 ONNX::onnx_proto Parquet::parquet_shared)
fenc_compile_quickly(fenc_client_cli cli/command_line.cc rows/parquet.cc)
fenc_report_versions(cli/command_line.cc
  "Arrow ${Arrow_VERSION}")

add_executable(fenc cli/main.cc)
target_link_libraries(fenc PRIVATE fenc_client_cli)
