# A toolchain file that takes the compilers, the C library and every other library from the
# environment that scripts/setup installs. The system's protobuf or abseil must never meet its own.

get_filename_component(conda ${CMAKE_CURRENT_LIST_DIR}/../.tools/conda REALPATH)
set(FENC_TOOLCHAIN ${conda})
set(triple x86_64-conda-linux-gnu)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FENC_CLANG)
if(FENC_CLANG)
  set(CMAKE_C_COMPILER ${conda}/bin/clang)
  set(CMAKE_CXX_COMPILER ${conda}/bin/clang++)
else()
  set(CMAKE_C_COMPILER ${conda}/bin/${triple}-gcc)
  set(CMAKE_CXX_COMPILER ${conda}/bin/${triple}-g++)
endif()
set(CMAKE_CUDA_COMPILER ${conda}/bin/nvcc)
set(CMAKE_CUDA_HOST_COMPILER ${conda}/bin/${triple}-g++)

list(APPEND CMAKE_PREFIX_PATH ${conda})
# A library that the toolchain lacks is an error, also on a machine that has one.
foreach(place CMAKE_SYSTEM_PATH SYSTEM_ENVIRONMENT_PATH PACKAGE_ROOT_PATH PACKAGE_REGISTRY)
  set(CMAKE_FIND_USE_${place} OFF)
endforeach()
set(CUDAToolkit_rt_LIBRARY rt)  # The compiler finds it in its own C library.
# Not the script beside it, which adds the machine's folders to the search.
set(PKG_CONFIG_EXECUTABLE ${conda}/bin/pkg-config.bin CACHE FILEPATH "")
