# Precompiles the libraries' headers for Clang, which runs the sanitizers and clang-tidy. Parsing
# them is most of what a file costs. GCC's build does without, and so finds a missing #include.

set(common_headers
  <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <ranges> <set>
  <span> <thread> <variant> <vector>
  <absl/container/inlined_vector.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h>)

# A target that uses one of these libraries gets its headers too.
target_precompile_headers(absl::flat_hash_map INTERFACE <absl/container/flat_hash_map.h>)
target_precompile_headers(fenc_proto INTERFACE <proto/inference.pb.h>)
target_precompile_headers(gRPC::grpc++ INTERFACE <grpcpp/grpcpp.h>)
target_precompile_headers(nlohmann_json::nlohmann_json INTERFACE <nlohmann/json.hpp>)
target_precompile_headers(spdlog::spdlog INTERFACE <spdlog/spdlog.h>)
if(FENC_TESTS)
  target_precompile_headers(GTest::gmock INTERFACE <gmock/gmock.h> <future> <random>)
endif()

function(fenc_precompile_target target folder)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(LENGTH sources count)
  # For fewer files it costs more than it saves.
  if(count LESS 3)
    set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
    return()
  endif()
  target_precompile_headers(${target} PRIVATE ${common_headers})

  # Clang refuses a header that was precompiled at another level of optimisation.
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    get_source_file_property(options ${source} DIRECTORY ${folder} COMPILE_OPTIONS)
    if(options)
      set_property(SOURCE ${source} DIRECTORY ${folder} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()

function(fenc_precompile_folder folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    fenc_precompile_target(${target} ${folder})
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    fenc_precompile_folder(${subfolder})
  endforeach()
endfunction()

fenc_precompile_folder(${PROJECT_SOURCE_DIR})
