# A toolchain file that takes the compilers, the C library and every other library from the
# environment that scripts/setup installs. The system's protobuf or abseil must never meet its own.

get_filename_component(conda ${CMAKE_CURRENT_LIST_DIR}/../.tools/conda REALPATH)
set(triple x86_64-conda-linux-gnu)

if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER ${conda}/bin/${triple}-gcc)
  set(CMAKE_CXX_COMPILER ${conda}/bin/${triple}-g++)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${conda}/bin/nvcc)
endif()
set(CMAKE_CUDA_HOST_COMPILER ${conda}/bin/${triple}-g++)

list(APPEND CMAKE_PREFIX_PATH ${conda})
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CUDAToolkit_rt_LIBRARY rt)  # The compiler finds it in its own C library.
