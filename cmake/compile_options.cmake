# These options apply only to this project's directories, and follow any flags of a parent project.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# -ffast-math would remove the NaN checks for missing values. A fused multiply-add rounds differently,
# so models would depend on the instruction set. -fno-trapping-math lets the compiler vectorize
# conditional floating-point expressions, and changes no result.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-trapping-math -Wall -Wextra -Wshadow)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # Otherwise GCC notes that the ABI for passing a pair of floats changed in GCC 10.
  add_compile_options(-Wno-psabi)
endif()

if(BUILD_SHARED_LIBS)
  # The training library calls symbols of the prediction library that are not in the public headers.
  set(CMAKE_CXX_VISIBILITY_PRESET default)
  set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
else()
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()
