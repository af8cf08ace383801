include(CMakePackageConfigHelpers)

foreach(program shardwise shardwise-mpi)
  if(TARGET ${program})
    install(TARGETS ${program})
  endif()
endforeach()
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)

# A project that asks for 0.1 gets 0.2.
write_basic_package_version_file(shardwise-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/shardwise-config.cmake cmake/find_onnx.cmake ${PROJECT_BINARY_DIR}/shardwise-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shardwise)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The shardwise maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libexpected-dev, nlohmann-json3-dev, libfmt-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libonnx-dev, libprotobuf-dev, libopenmpi-dev, openmpi-bin, librapidcheck-dev")
include(CPack)
