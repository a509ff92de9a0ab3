file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/*.cpp)
# The sources of the prediction library. All others belong to the training library.
set(prediction_pattern
    "^src/(util|simd|collective|model|predict|explain)/"
    "^src/data/([^/]+$|columns/|binning/(bin_edges|block_binner))")
list(JOIN prediction_pattern "|" prediction_pattern)

# Adds a library of the sources that `mode`, INCLUDE or EXCLUDE, selects with `prediction_pattern`.
function(add_hornbeam_library target mode)
  set(sources ${all_sources})
  list(FILTER sources ${mode} REGEX "${prediction_pattern}")
  set(simd_sources ${sources})
  list(FILTER sources EXCLUDE REGEX "[.]simd[.]cpp$")
  list(FILTER simd_sources INCLUDE REGEX "[.]simd[.]cpp$")
  add_library(${target} ${sources})
  add_simd_sources(${target} ${simd_sources})
  target_include_directories(${target} PRIVATE src)
  precompile_library_headers(${target})
  # Directories with hot loops are excluded, because a larger unit changes the compiler's inlining.
  merge_sources_by_directory(${target} "^src/(boosting|ensemble|features|metric|model|objective)/")
endfunction()

# Loads models, predicts and explains. It has no training code and starts no threads.
add_hornbeam_library(hornbeam_predict INCLUDE)
add_library(hornbeam::predict ALIAS hornbeam_predict)
target_compile_features(hornbeam_predict PUBLIC cxx_std_17)
target_include_directories(hornbeam_predict PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_source_files_properties(
  src/simd/dispatch.cpp
  PROPERTIES COMPILE_DEFINITIONS
             "HORNBEAM_VERSION=\"${PROJECT_VERSION}\";HORNBEAM_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
if(HORNBEAM_SANITIZER STREQUAL "address")
  # Coverage instrumentation for the fuzzer. Other programs ignore it.
  target_compile_options(hornbeam_predict PRIVATE -fsanitize=fuzzer-no-link)
endif()

if(NOT HORNBEAM_TRAINING)
  return()
endif()

add_hornbeam_library(hornbeam EXCLUDE)
add_library(hornbeam::hornbeam ALIAS hornbeam)
target_link_libraries(hornbeam PUBLIC hornbeam::predict PRIVATE OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})

if(HORNBEAM_PYTHON)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bindings/*.cpp)
  pybind11_add_module(_core ${binding_sources})
  precompile_library_headers(_core <pybind11/numpy.h> <pybind11/stl.h>)
  merge_sources_by_directory(_core "^bindings/")
  target_link_libraries(_core PRIVATE hornbeam::hornbeam)
  install(TARGETS _core DESTINATION hornbeam)
endif()
