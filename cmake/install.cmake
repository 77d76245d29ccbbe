# The component `sdk`: what find_package(daggerfleet) needs. The programs are in `server` and
# `worker`.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/daggerfleet)
set(include_dir ${CMAKE_INSTALL_INCLUDEDIR}/daggerfleet)

install(TARGETS daggerfleet_sdk daggerfleet_client daggerfleet_outbox daggerfleet_core
                daggerfleet_stubs daggerfleet_proto
        EXPORT daggerfleet COMPONENT sdk)
install(EXPORT daggerfleet NAMESPACE daggerfleet:: FILE targets.cmake DESTINATION ${package_dir}
        COMPONENT sdk)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(daggerfleet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/daggerfleet-config.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/daggerfleet-config-version.cmake
        DESTINATION ${package_dir} COMPONENT sdk)
install(DIRECTORY client core worker ${PROJECT_BINARY_DIR}/generated/daggerfleet/v1
        DESTINATION ${include_dir} COMPONENT sdk
        FILES_MATCHING PATTERN *.h
        PATTERN cli EXCLUDE PATTERN csv EXCLUDE
        PATTERN python EXCLUDE PATTERN tasks EXCLUDE)
