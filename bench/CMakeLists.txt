cmake_minimum_required(VERSION 3.24)
project(hornbeam_bench LANGUAGES CXX)

add_subdirectory(.. hornbeam EXCLUDE_FROM_ALL)
add_executable(one_row one_row.cpp)
target_link_libraries(one_row PRIVATE hornbeam::predict)
add_executable(simulate_threads simulate_threads.cpp)
target_link_libraries(simulate_threads PRIVATE hornbeam::hornbeam)
