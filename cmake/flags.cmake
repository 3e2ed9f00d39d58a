# Language levels, warnings and code generation, for C++ and CUDA.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Only the kernels gain from -O3, and ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FENC_WERROR})

# Clang's builds use precompiled headers, which name their checkout and so cannot be shared.
if(NOT FENC_CLANG)
  find_program(CCACHE ccache REQUIRED)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

# The libraries also go into shared objects. Calls within one file stay direct, as in a program.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)

# Contraction is off on both devices so that they round alike.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off>")
# Designated initialisers leave members at their defaults on purpose.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>")

if(FENC_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # NDEBUG keeps the layouts of the packaged libraries' classes. libstdc++'s assertions catch an
  # index that is past a container's size but inside its allocation, which ASan cannot see.
  add_compile_definitions(NDEBUG _GLIBCXX_ASSERTIONS)
  add_compile_options(-include ${PROJECT_SOURCE_DIR}/cmake/packaged_abi.h)
  # Every instruction set runs the same source, so AVX2 and the portable one are enough here.
  add_compile_definitions("HWY_DISABLED_TARGETS=(HWY_AVX3|HWY_SSE4|HWY_SSSE3)")
  add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -O1 -gline-tables-only)
  add_link_options(${sanitizers})
endif()

if(FENC_CUDA)
  # Newer GPUs than these compile the sm_90 PTX when the server starts.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPU generations to build for")
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # Uncompressed, the code for a release's five generations would be half of the image.
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size;-Xfatbin=-compress-all>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;--expt-relaxed-constexpr;-lineinfo>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-ffp-contract=off>")
endif()
