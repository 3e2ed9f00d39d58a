# A toolchain file that takes the compilers, the C library and every other library from the conda
# environment in CONDA_PREFIX. One system's protobuf or abseil must never meet the other's.

set(conda $ENV{CONDA_PREFIX})
set(triple x86_64-conda-linux-gnu)

set(CMAKE_C_COMPILER ${conda}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${conda}/bin/${triple}-g++)
set(CMAKE_CUDA_COMPILER ${conda}/bin/nvcc)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})

set(CMAKE_PREFIX_PATH ${conda})
set(CMAKE_FIND_ROOT_PATH ${conda} ${conda}/${triple}/sysroot)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
