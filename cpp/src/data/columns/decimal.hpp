// Conversion of Arrow's fixed-point decimals to doubles.
#pragma once

#include <cstddef>

namespace hornbeam {

/// Returns the double nearest to `integer` / 10^`scale`. `integer` is a little-endian
/// two's-complement number of 4, 8, 16 or 32 bytes.
double convert_decimal_to_double(const void* integer, std::size_t n_bytes, int scale);

}  // namespace hornbeam
