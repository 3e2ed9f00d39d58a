cmake_minimum_required(VERSION 3.25)
project(fenc_engine_example LANGUAGES C CXX)

find_package(fenc REQUIRED)

add_executable(look_up look_up.cc)
target_link_libraries(look_up PRIVATE fenc::engine)
