foreach(folder batching models serving protocol grpc http telemetry)
  add_subdirectory(${folder})
endforeach()

add_executable(fenc-server
  check.cc huge_pages.cc logging.cc main.cc options.cc serve.cc start_engine.cc)
target_link_libraries(fenc-server
  PRIVATE fenc_telemetry fenc_grpc_server fenc_http_server CLI11::CLI11 gRPC::gpr
    nlohmann_json::nlohmann_json protobuf::libprotobuf spdlog::spdlog)
set(cuda "no CUDA")
if(FENC_CUDA)
  set(cuda "CUDA ${CUDAToolkit_VERSION}")
endif()
fenc_report_versions(options.cc "Highway ${hwy_VERSION}" "prometheus-cpp ${prometheus_VERSION}"
  "OpenTelemetry ${opentelemetry-cpp_VERSION}" "simdjson ${simdjson_VERSION}"
  "spdlog ${spdlog_VERSION}" "yaml-cpp ${yaml-cpp_VERSION}" ${cuda})
fenc_compile_quickly(fenc-server)
set_source_files_properties(huge_pages.cc PROPERTIES COMPILE_OPTIONS -O2)
