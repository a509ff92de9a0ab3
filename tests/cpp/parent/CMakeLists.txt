# A project that adds Hornbeam as a subdirectory, for prediction only and without OpenMP.
cmake_minimum_required(VERSION 3.24)
project(parent LANGUAGES CXX)

set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP ON)
set(HORNBEAM_TRAINING OFF)
add_subdirectory(../../.. hornbeam)

find_package(Threads REQUIRED)
add_executable(serve ../../../examples/cpp/serve.cpp)
target_link_libraries(serve PRIVATE hornbeam::predict Threads::Threads)
