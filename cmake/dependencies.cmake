# The libraries that scripts/setup installs.

# re2, which gRPC needs, sets this later. Every flag would change at the second configure.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(opentelemetry-cpp CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# ONNX's target leaves protobuf out.
target_link_libraries(ONNX::onnx_proto INTERFACE protobuf::libprotobuf)

# By its file, so that the installed package need not find it again.
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(exif REQUIRED libexif)
pkg_check_modules(jpeg REQUIRED libjpeg)
pkg_check_modules(webp REQUIRED libwebpdecoder)
# Only this file has its version.
pkg_check_modules(prometheus REQUIRED prometheus-cpp-core)

if(FENC_CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
if(FENC_TESTS)
  find_package(GTest CONFIG REQUIRED)
  find_package(benchmark CONFIG REQUIRED)
endif()
