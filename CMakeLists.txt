cmake_minimum_required(VERSION 4.0)
project(fenc VERSION 0.1.0 LANGUAGES C CXX)

option(FENC_CUDA "Build the CUDA back end" ON)
option(FENC_CUDNN "Use cuDNN for wide convolutions, on machines that have it" ON)
option(FENC_TESTS "Build the tests and benchmarks" ON)
option(FENC_CLANG "Compile with Clang, for the sanitizers and clang-tidy" OFF)
option(FENC_SANITIZE "Build with ASan and UBSan, and link the fuzz targets; needs FENC_CLANG" OFF)
option(FENC_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/flags.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)

include(cmake/install.cmake)

if(FENC_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

if(FENC_CLANG)
  include(cmake/precompiled_headers.cmake)
endif()
