# Compiles *.simd.cpp files into a target once for each level of cpp/src/simd/dispatch.hpp.
function(add_simd_sources target)
  set(levels Baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND levels Avx2 Avx512)
  endif()
  set(Avx2_flags -mavx2 -mbmi2)
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # Clang's `flatten` inlines only direct calls, which would leave AVX copies of inline functions
    # that the linker could select for baseline code.
    list(APPEND Avx2_flags -mllvm -inline-threshold=10000)
  endif()
  set(Avx512_flags ${Avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 warns about the deliberately undefined vectors in its own AVX-512 headers.
    list(APPEND Avx512_flags -Wno-maybe-uninitialized)
  endif()

  foreach(level IN LISTS levels)
    set(objects ${target}_${level})
    add_library(${objects} OBJECT ${ARGN})
    target_include_directories(${objects} PRIVATE include src)
    target_include_directories(${objects} SYSTEM PRIVATE ${XSIMD_INCLUDE_DIR})
    target_compile_definitions(${objects} PRIVATE HORNBEAM_SIMD_LEVEL=SimdLevel::k${level})
    # Optimized in every build type, because HORNBEAM_KERNEL inlines nothing otherwise.
    target_compile_options(${objects} PRIVATE $<IF:$<BOOL:${HORNBEAM_SANITIZER}>,-O1,-O3> ${${level}_flags})
    precompile_library_headers(${objects} <xsimd/xsimd.hpp>)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()
