# Test code is long and runs briefly, so it is compiled for a quick build.
add_compile_options($<$<OR:$<CONFIG:Release>,$<BOOL:${FENC_SANITIZE}>>:-O0>)

add_subdirectory(support)
add_subdirectory(kernels)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(fuzz)
