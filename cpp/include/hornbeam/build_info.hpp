// Reports how the library was built and which SIMD instruction set it uses.
#pragma once

#include <string>
#include <vector>

namespace hornbeam {

struct BuildInfo {
  std::string version;
  std::string compiler;
  std::string simd;  ///< The instruction set in use.
  /// The values of the environment variable `HORNBEAM_SIMD` that this CPU supports.
  std::vector<std::string> simd_levels;
};

BuildInfo build_info();

}  // namespace hornbeam
