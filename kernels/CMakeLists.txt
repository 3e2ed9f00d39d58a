add_compile_options($<$<CONFIG:Release>:-O3>)

add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno>)

add_subdirectory(core)
add_subdirectory(table)
add_subdirectory(cpu)
if(FENC_HAS_CUDA)
  add_subdirectory(cuda)
endif()
