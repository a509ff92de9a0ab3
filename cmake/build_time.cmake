# Parsing library headers takes about a third of the time of a clean build.
function(precompile_library_headers target)
  # A parent project may use a compiler cache or tools that do not support precompiled headers.
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  target_precompile_headers(
    ${target}
    PRIVATE <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric>
            <optional> <random> <sstream> <variant> <vector> ${ARGN})
endfunction()

# Compiles the sources of each directory that matches `pattern` as one translation unit, so that the
# templates that they share are instantiated once. Their file-private names must be distinct.
function(merge_sources_by_directory target pattern)
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "${pattern}")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    string(MAKE_C_IDENTIFIER "${directory}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
