# `cmake --install`: the component "programs", and "development", which is find_package(fenc).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS fenc fenc-server COMPONENT programs)
install(FILES LICENSE TYPE DOC COMPONENT programs)
# The programs take their libraries along, so that they outlive this checkout and its toolchain.
install(CODE "
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    \"${FENC_TOOLCHAIN}/bin/python\" -I \"${PROJECT_SOURCE_DIR}/scripts/add_libraries.py\"
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" \"${FENC_TOOLCHAIN}\"
    \"${CMAKE_INSTALL_BINDIR}/fenc\" \"${CMAKE_INSTALL_BINDIR}/fenc-server\")"
  COMPONENT programs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)

# Programs link client or engine. The rest are what those two are made of.
set(libraries client proto engine planner codecs table cpu core base)
if(FENC_CUDA)
  list(APPEND libraries cuda)
endif()
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} client/*.h)
list(APPEND headers
  base/data_type.h base/device.h base/host_buffer.h base/tensor.h base/tensor_type.h
  engine/call.h engine/engine.h engine/model.h engine/options.h engine/plan/signature.h)

foreach(name IN LISTS libraries)
  set_target_properties(fenc_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS fenc_${name} EXPORT fenc INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fenc)
endforeach()
foreach(header IN LISTS headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fenc/${folder})
endforeach()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/fenc)
install(EXPORT fenc NAMESPACE fenc:: FILE fenc-targets.cmake DESTINATION ${package})
configure_file(cmake/fenc-config.cmake.in fenc-config.cmake @ONLY)
# Every later version keeps the interface.
write_basic_package_version_file(fenc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fenc-config.cmake
  ${PROJECT_BINARY_DIR}/fenc-config-version.cmake DESTINATION ${package})
