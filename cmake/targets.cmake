# Helpers that keep each folder's CMakeLists.txt to its sources and what it uses.

# fenc_library(NAME SOURCES file... [PUBLIC target...] [PRIVATE target...])
function(fenc_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(${name} INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# fenc_report_versions(FILE "library version"...): what FILE prints for --version.
function(fenc_report_versions file)
  set(libraries "gRPC ${gRPC_VERSION}" "protobuf ${Protobuf_VERSION}" "abseil ${absl_VERSION}"
    "OpenSSL ${OPENSSL_VERSION}" "ONNX ${ONNX_VERSION}" "libexif ${exif_VERSION}"
    "libjpeg-turbo ${jpeg_VERSION}" "libpng ${PNG_VERSION_STRING}" "libwebp ${webp_VERSION}" ${ARGN})
  list(JOIN libraries ", " libraries)
  set_property(SOURCE ${file} APPEND PROPERTY COMPILE_DEFINITIONS
    FENC_VERSION="${PROJECT_VERSION}" FENC_LIBRARIES="${libraries}")
endfunction()

# fenc_test(NAME SOURCES file... USES target...)
function(fenc_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

# For code that runs at start-up or once a load, where compile time matters more than run time.
# fenc_compile_quickly(NAME [file...]): the whole target, or only these of its files.
function(fenc_compile_quickly name)
  if(FENC_CLANG)
    return()
  endif()
  # At this level GCC cannot see that inlined containers initialise themselves.
  set(options $<$<CONFIG:Release>:-Og> -Wno-maybe-uninitialized)
  if(ARGN)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${options}")
  else()
    target_compile_options(${name} PRIVATE ${options})
  endif()
endfunction()
