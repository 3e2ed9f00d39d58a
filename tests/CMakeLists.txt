# Test code is long and runs briefly, so it is compiled for a quick build.
add_compile_options($<$<OR:$<CONFIG:Release>,$<BOOL:${FENC_SANITIZE}>>:-O0>)

add_subdirectory(support)
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(fuzz)

# The examples are built against the installed package. This only gives clang-tidy their flags.
add_library(examples OBJECT EXCLUDE_FROM_ALL
  ../examples/client/encode.cc ../examples/engine/look_up.cc)
target_link_libraries(examples PRIVATE fenc_client fenc_engine)
