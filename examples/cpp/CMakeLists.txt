# A standalone project that uses an installed Hornbeam. See docs/user-guide/cpp.md for the commands.
cmake_minimum_required(VERSION 3.24)
project(hornbeam_examples LANGUAGES CXX)

find_package(hornbeam 0.1 REQUIRED COMPONENTS predict OPTIONAL_COMPONENTS training)
find_package(Threads REQUIRED)

add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE hornbeam::predict Threads::Threads)

if(hornbeam_training_FOUND)
  add_executable(train train.cpp)
  target_link_libraries(train PRIVATE hornbeam::hornbeam)
endif()
