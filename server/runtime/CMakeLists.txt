if(FENC_CUDA)
  set(cuda_sources cuda_backend.cc cuda_stream.cc)
  set(cuda_libraries fenc_cuda)
else()
  set(cuda_sources no_cuda_backend.cc)
endif()

fenc_library(fenc_runtime
  SOURCES cpu_backend.cc crew.cc executor.cc program.cc range_pool.cc watchdog.cc
    ${cuda_sources}
  PUBLIC fenc_plan absl::flat_hash_map absl::function_ref Threads::Threads
  PRIVATE fenc_cpu absl::str_format ${cuda_libraries})
