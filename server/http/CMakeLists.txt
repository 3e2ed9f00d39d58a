set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json openapi)
string(CONFIGURE "${openapi}" openapi @ONLY)
file(CONFIGURE OUTPUT include/openapi.inc CONTENT "R\"json(@openapi@)json\"" @ONLY)

fenc_library(fenc_http_server
  SOURCES connection.cc decode.cc encode.cc http_server.cc inflate.cc json_elements.cc
    message.cc open_connections.cc routes.cc service.cc
  PUBLIC fenc_serving
  PRIVATE fenc_protocol absl::cleanup nlohmann_json::nlohmann_json OpenSSL::SSL
    simdjson::simdjson spdlog::spdlog ZLIB::ZLIB)
target_include_directories(fenc_http_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
fenc_compile_quickly(fenc_http_server http_server.cc)
