add_executable(fenc-lookup-bench lookup_bench.cc)
target_link_libraries(fenc-lookup-bench PRIVATE fenc_models benchmark::benchmark)

if(FENC_HAS_CUDA)
  target_sources(fenc-lookup-bench PRIVATE gpu_baselines.cu)
else()
  target_sources(fenc-lookup-bench PRIVATE no_gpu_baselines.cc)
endif()
