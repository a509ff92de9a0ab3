# Sets XSIMD_INCLUDE_DIR, unless it is already set, to the first available of: an installed xsimd, the
# copy in pythran's wheel (for Python builds), and a downloaded release.
set(XSIMD_INCLUDE_DIR "" CACHE PATH "The directory that contains xsimd/xsimd.hpp, version 14")
if(XSIMD_INCLUDE_DIR)
  return()
endif()

find_package(xsimd 14 QUIET)
if(xsimd_FOUND)
  get_target_property(XSIMD_INCLUDE_DIR xsimd INTERFACE_INCLUDE_DIRECTORIES)
elseif(HORNBEAM_PYTHON)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import pythran; print(pythran.get_include(), end='')"
    OUTPUT_VARIABLE XSIMD_INCLUDE_DIR
    COMMAND_ERROR_IS_FATAL ANY)
else()
  include(FetchContent)
  FetchContent_Declare(
    xsimd
    URL https://github.com/xtensor-stack/xsimd/archive/14.1.0.tar.gz
    URL_HASH SHA256=8da77b66214e73565f6111ba494322c853552b7b40cff69779b42e2100eed16f
    SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(xsimd)
  set(XSIMD_INCLUDE_DIR ${xsimd_SOURCE_DIR}/include)
endif()
