# Installs the libraries, the public headers, and the package that find_package(hornbeam) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/hornbeam)

# Each component has a separate export file, so that a prediction-only program does not need OpenMP.
function(install_component component target exported_name)
  set_target_properties(
    ${target}
    PROPERTIES EXPORT_NAME ${exported_name}
               VERSION ${PROJECT_VERSION}
               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  install(TARGETS ${target} EXPORT hornbeam-${component} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT hornbeam-${component} NAMESPACE hornbeam:: DESTINATION ${package_directory}/${component})
endfunction()

install_component(predict hornbeam_predict predict)
if(HORNBEAM_TRAINING)
  install_component(training hornbeam hornbeam)
  set_property(TARGET hornbeam APPEND PROPERTY INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endif()
install(DIRECTORY cpp/include/hornbeam TYPE INCLUDE)

configure_package_config_file(cmake/hornbeam-config.cmake.in package/hornbeam-config.cmake
                              INSTALL_DESTINATION ${package_directory} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/hornbeam-config-version.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_directory})
