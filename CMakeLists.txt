cmake_minimum_required(VERSION 3.24)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" hornbeam_version "${version_line}")
project(hornbeam VERSION ${hornbeam_version} LANGUAGES CXX)

option(HORNBEAM_TRAINING "Build the learners, which need OpenMP" ON)
option(HORNBEAM_INSTALL "Install the libraries, headers and CMake package" ${PROJECT_IS_TOP_LEVEL})
option(HORNBEAM_BUILD_TESTS "Build the C++ test programs" OFF)

if(NOT PROJECT_IS_TOP_LEVEL)
  # The wheel that is being built, if any, is the parent's.
  set(SKBUILD OFF)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(SKBUILD)
  # The wheel holds one self-contained extension.
  set(BUILD_SHARED_LIBS OFF)
  set(HORNBEAM_INSTALL OFF)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
if(HORNBEAM_TRAINING)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  find_package(Threads REQUIRED)
endif()
include(cmake/compile_options.cmake)
include(cmake/xsimd.cmake)
include(cmake/simd_sources.cmake)

add_subdirectory(cpp)
if(HORNBEAM_INSTALL)
  include(cmake/install.cmake)
endif()
if(HORNBEAM_BUILD_TESTS)
  add_subdirectory(tests/cpp)
endif()
