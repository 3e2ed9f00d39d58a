if(FENC_CUDA)
  set(baselines gpu_baselines.cu)
else()
  set(baselines no_gpu_baselines.cc)
endif()
fenc_library(fenc_bench_rig SOURCES rig.cc ${baselines} PUBLIC fenc_models benchmark::benchmark)

foreach(name image lookup model)
  add_executable(fenc-${name}-bench ${name}_bench.cc)
  target_link_libraries(fenc-${name}-bench PRIVATE fenc_bench_rig)
  fenc_compile_quickly(fenc-${name}-bench)
endforeach()
target_link_libraries(fenc-image-bench PRIVATE nlohmann_json::nlohmann_json)

# A baseline, so it is optimised as fully as the server is, and allocates as the server does.
add_executable(fenc-echo-server echo_server.cc ${PROJECT_SOURCE_DIR}/server/huge_pages.cc)
target_link_libraries(fenc-echo-server PRIVATE fenc_grpc absl::flat_hash_map)
