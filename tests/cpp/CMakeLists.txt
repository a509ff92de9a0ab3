include_directories(${PROJECT_SOURCE_DIR}/cpp/src)
# The library does the work, so the test programs need little optimization and compile faster.
add_compile_options(-O1)

if(HORNBEAM_SANITIZER STREQUAL "address")
  add_executable(fuzz_model fuzz_model.cpp boundary_rows.cpp)
  target_link_libraries(fuzz_model PRIVATE hornbeam::predict)
  target_link_options(fuzz_model PRIVATE -fsanitize=fuzzer)
endif()

add_executable(unload_plugin unload_plugin.cpp)
target_link_libraries(unload_plugin PRIVATE ${CMAKE_DL_LIBS})

link_libraries(hornbeam::hornbeam Threads::Threads)

add_library(plugin MODULE plugin.cpp)
# An exported STB_GNU_UNIQUE symbol of the standard library would itself prevent unloading.
target_link_options(plugin PRIVATE LINKER:--exclude-libs,ALL)

add_executable(nested_openmp nested_openmp.cpp)
target_link_libraries(nested_openmp PRIVATE OpenMP::OpenMP_CXX)

foreach(program cgroup_limits custom portable_math thread_pool)
  add_executable(${program} ${program}.cpp)
endforeach()

add_library(model_fixtures OBJECT model_fixtures.cpp synthetic_table.cpp)
foreach(program digests engines allocation_failure one_row)
  add_executable(${program} ${program}.cpp $<TARGET_OBJECTS:model_fixtures>)
endforeach()

add_library(allocation_hooks OBJECT allocation_hooks.cpp)
foreach(program allocation_failure one_row)
  target_link_libraries(${program} PRIVATE allocation_hooks)
  if(HORNBEAM_SANITIZER)
    # Linked as C, since the C++ part of a sanitizer's runtime has a `new` of its own.
    target_link_options(${program} PRIVATE --driver-mode=gcc)
    target_link_libraries(${program} PRIVATE stdc++ m)
  endif()
endforeach()
