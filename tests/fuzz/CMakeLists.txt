# Other builds leave these out, but still know how to compile them, which clang-tidy needs.
if(FENC_SANITIZE)
  # Paths through the harness itself are not worth exploring.
  add_compile_options(-O1 -fno-sanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer)
else()
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

find_package(ZLIB REQUIRED)

fenc_library(fenc_fuzz_support
  SOURCES message_mutator.cc scratch_folder.cc
  PUBLIC protobuf::libprotobuf)

function(fenc_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE fenc_fuzz_support ${ARGN})
endfunction()

fenc_fuzzer(file fenc_client_cli ZLIB::ZLIB)
fenc_fuzzer(model fenc_models ONNX::onnx_proto)
fenc_fuzzer(request fenc_grpc_server fenc_http_server fenc_proto fenc_test_support)
