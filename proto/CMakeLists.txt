# fenc_proto holds the messages and fenc_grpc the stubs, so that code which handles only messages
# need not compile gRPC's headers. fenc_proto_sources generates both without compiling, for linters.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(names health inference model_config shared_memory statistics)
list(TRANSFORM names REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/\\0.proto" OUTPUT_VARIABLE schemas)
list(TRANSFORM names REPLACE ".+" "\\0.pb.cc;\\0.pb.h" OUTPUT_VARIABLE messages)
list(TRANSFORM messages PREPEND ${generated}/proto/)
set(stubs health.grpc.pb.cc health.grpc.pb.h inference.grpc.pb.cc inference.grpc.pb.h)
list(TRANSFORM stubs PREPEND ${generated}/proto/)

add_custom_command(
  OUTPUT ${messages} ${stubs}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated} ${schemas}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${CMAKE_CURRENT_SOURCE_DIR}/health.proto ${CMAKE_CURRENT_SOURCE_DIR}/inference.proto
  DEPENDS ${schemas}
  COMMENT "Generating the protocol's sources"
  VERBATIM)
add_custom_target(fenc_proto_sources DEPENDS ${messages} ${stubs})

fenc_library(fenc_proto SOURCES ${messages} PUBLIC protobuf::libprotobuf)
target_include_directories(fenc_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
add_dependencies(fenc_proto fenc_proto_sources)

fenc_library(fenc_grpc SOURCES ${stubs} PUBLIC fenc_proto gRPC::grpc++)

set_target_properties(fenc_proto fenc_grpc PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
