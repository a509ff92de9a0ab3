#include "simd/dispatch.hpp"

#include <algorithm>
#include <cstdlib>

#include "hornbeam/build_info.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Returns the names of the levels that this CPU supports, in the order of `SimdLevel`.
std::vector<std::string> list_supported_levels() {
  std::vector<std::string> names{"baseline"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return names;
  names.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl")) {
    names.emplace_back("avx512");
  }
#endif
  return names;
}

SimdLevel select_simd_level() {
  const std::vector<std::string> names = list_supported_levels();
  const char* environment_value = std::getenv("HORNBEAM_SIMD");
  const std::string requested_name =
      environment_value && *environment_value ? environment_value : names.back();
  const auto match = std::find(names.begin(), names.end(), requested_name);
  require(match != names.end(), "HORNBEAM_SIMD is '", requested_name,
          "', but must be baseline, avx2 or avx512, and at most ", names.back(),
          " on this CPU; change or unset the environment variable");
  return static_cast<SimdLevel>(match - names.begin());
}

}  // namespace

SimdLevel get_simd_level() {
  static const SimdLevel level = select_simd_level();
  return level;
}

BuildInfo build_info() {
  const std::vector<std::string> names = list_supported_levels();
  return {HORNBEAM_VERSION, HORNBEAM_COMPILER, names[static_cast<std::size_t>(get_simd_level())],
          names};
}

}  // namespace hornbeam
