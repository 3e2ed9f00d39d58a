cmake_minimum_required(VERSION 3.25)
project(fenc_kernels_example LANGUAGES C CXX)

find_package(fenc REQUIRED)

add_executable(look_up look_up.cc)
target_link_libraries(look_up PRIVATE fenc::kernels)

if(fenc_HAS_CUDA)
  add_executable(look_up_on_gpu look_up_on_gpu.cc)
  target_link_libraries(look_up_on_gpu PRIVATE fenc::kernels)
endif()
