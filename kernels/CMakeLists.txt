add_compile_options($<$<CONFIG:Release>:-O3>)

# Nothing reads errno or the floating-point flags, and keeping them stops loops from vectorising.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")

add_subdirectory(core)
add_subdirectory(table)
add_subdirectory(cpu)
if(FENC_CUDA)
  add_subdirectory(cuda)
endif()
