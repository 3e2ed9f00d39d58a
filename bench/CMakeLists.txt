if(FENC_CUDA)
  set(baselines common/gpu_baselines.cu)
else()
  set(baselines common/no_gpu_baselines.cc)
endif()
fenc_library(fenc_bench_rig
  SOURCES common/rig.cc ${baselines}
  PUBLIC fenc_engine benchmark::benchmark)

foreach(source images/image lookup/lookup pipeline/model)
  cmake_path(GET source FILENAME name)
  add_executable(fenc-${name}-bench ${source}_bench.cc)
  target_link_libraries(fenc-${name}-bench PRIVATE fenc_bench_rig)
  fenc_compile_quickly(fenc-${name}-bench)
endforeach()
target_link_libraries(fenc-image-bench PRIVATE nlohmann_json::nlohmann_json)

# A baseline, so it is optimised as fully as the server is, and allocates as the server does.
add_executable(fenc-echo-server serving/echo_server.cc ${PROJECT_SOURCE_DIR}/server/huge_pages.cc)
target_link_libraries(fenc-echo-server PRIVATE fenc_grpc absl::flat_hash_map)

add_executable(fenc-http-echo http/echo_server.cc ${PROJECT_SOURCE_DIR}/server/huge_pages.cc)
add_executable(fenc-http-load http/load.cc)
target_link_libraries(fenc-http-echo PRIVATE fenc_base Threads::Threads)
target_link_libraries(fenc-http-load PRIVATE Threads::Threads)
