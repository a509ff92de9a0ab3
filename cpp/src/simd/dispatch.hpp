// Selects SIMD kernels for the CPU at run time.
//
// Each *.simd.cpp file is compiled once for each `SimdLevel`. It defines its kernels in an unnamed
// namespace and exports them as a struct of function pointers, through `Kernels::create<level>()`.
#pragma once

#include <cstdint>

// Every kernel must have this attribute, which inlines all the functions that it calls. Otherwise
// the linker could select the AVX-512 copy of a shared inline function for use by baseline code.
#define HORNBEAM_KERNEL __attribute__((flatten))

namespace hornbeam {

enum class SimdLevel : std::uint8_t { kBaseline, kAvx2, kAvx512 };

/// Returns the level that the environment variable `HORNBEAM_SIMD` specifies, or else the highest
/// level that the CPU supports.
SimdLevel get_simd_level();

/// Returns the instance of the function pointer struct `Kernels` for the level in use.
template <class Kernels>
const Kernels& get_kernels() {
  static const Kernels kernels = [] {
    [[maybe_unused]] const SimdLevel level = get_simd_level();
#ifdef __x86_64__
    if (level == SimdLevel::kAvx512) return Kernels::template create<SimdLevel::kAvx512>();
    if (level == SimdLevel::kAvx2) return Kernels::template create<SimdLevel::kAvx2>();
#endif
    return Kernels::template create<SimdLevel::kBaseline>();
  }();
  return kernels;
}

}  // namespace hornbeam
