cmake_minimum_required(VERSION 3.25)
project(fenc_client_example LANGUAGES C CXX)

find_package(fenc REQUIRED)

add_executable(encode encode.cc)
target_link_libraries(encode PRIVATE fenc::client)
