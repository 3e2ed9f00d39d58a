# The libraries that scripts/setup installs.

# re2, which gRPC needs, sets this later. Every flag would change at the second configure.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
# Debian's protobuf has no config file; CMake's own module finds it.
find_package(Protobuf CONFIG QUIET)
set(FENC_PROTOBUF_MODE CONFIG)
if(NOT Protobuf_FOUND)
  set(FENC_PROTOBUF_MODE MODULE)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PNG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

# Debian's ONNX is older than the namespace, and conda-forge's target leaves protobuf out.
if(TARGET onnx_proto)
  add_library(ONNX::onnx_proto ALIAS onnx_proto)
else()
  target_link_libraries(ONNX::onnx_proto INTERFACE protobuf::libprotobuf)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libjpeg)
# Only this file has its version.
pkg_check_modules(prometheus REQUIRED prometheus-cpp-core)

# libcsv ships neither a CMake nor a pkg-config file.
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
add_library(csv::csv UNKNOWN IMPORTED)
set_target_properties(csv::csv PROPERTIES
  IMPORTED_LOCATION ${CSV_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${CSV_INCLUDE_DIR})

if(FENC_HAS_CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
if(FENC_TESTS)
  find_package(GTest CONFIG REQUIRED)
  find_package(benchmark CONFIG REQUIRED)
endif()
