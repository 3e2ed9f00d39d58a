# The package. In the build folder it can be imported as it is, from build/python.

if(NOT SKBUILD)
  set(Python_EXECUTABLE ${FENC_TOOLCHAIN}/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
file(GLOB nanobind_DIR ${FENC_TOOLCHAIN}/lib/python3.??/site-packages/nanobind/cmake)
find_package(nanobind CONFIG REQUIRED)

# Debian's and Ubuntu's pyconfig.h includes the real one from /usr/include, where the toolchain's
# compiler does not look. A link brings in that one folder, and none of the system's other headers.
cmake_path(GET Python_INCLUDE_DIRS PARENT_PATH system_headers)
cmake_path(GET Python_INCLUDE_DIRS FILENAME python_folder)
set(multiarch x86_64-linux-gnu/${python_folder})
if(EXISTS ${system_headers}/${multiarch})
  set(links ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${links}/x86_64-linux-gnu)
  file(CREATE_LINK ${system_headers}/${multiarch} ${links}/${multiarch} SYMBOLIC)
  include_directories(SYSTEM ${links})
endif()

# From Python 3.12 on, one wheel serves every later version.
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP NB_DOMAIN fenc
  native/arrays.cc native/dlpack.cc native/engines.cc native/module.cc native/run.cc
  native/updates.cc)
get_target_property(nanobind_library _native LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)  # Its sources are not this project's.
# libgcc comes first for its FP16 conversions, which an older system's libgcc_s lacks.
target_link_libraries(_native PRIVATE fenc_client_pinned gcc ${CMAKE_DL_LIBS})
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fenc)
target_compile_definitions(_native PRIVATE FENC_VERSION="${PROJECT_VERSION}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fenc/*.py)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fenc/_fit ${CMAKE_CURRENT_BINARY_DIR}/fenc/_sklearn)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
    SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _native DESTINATION fenc COMPONENT wheel)
  install(TARGETS fenc fenc-server DESTINATION fenc/bin COMPONENT wheel)
  install(FILES _fenc_commands.py DESTINATION . COMPONENT wheel)
  install(CODE "
    execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
      \"${FENC_TOOLCHAIN}/bin/python\" -I \"${PROJECT_SOURCE_DIR}/scripts/add_libraries.py\" --hide
      \"\${CMAKE_INSTALL_PREFIX}/fenc\" \"${FENC_TOOLCHAIN}\"
      bin/fenc bin/fenc-server $<TARGET_FILE_NAME:_native>)"
    COMPONENT wheel)
endif()
