// Implements `exp`, `log` and rounding with bit-identical results on every platform, which libm
// does not guarantee. The functions are branch-free, so that loops that call them are vectorized.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace hornbeam {

template <class To, class From>
inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

/// The signed integer type with the same size as `Real`.
template <class Real>
using SameSizeInt = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

template <class Real>
constexpr int kMantissaBits = std::numeric_limits<Real>::digits - 1;

/// Adding this constant to a small number rounds it to an integer in the low bits of the mantissa.
template <class Real>
constexpr Real kRoundingShift = Real{1.5} * Real(SameSizeInt<Real>{1} << kMantissaBits<Real>);

/// Returns the nearest integer. The magnitude of `x` must be below 2^22 (float) or 2^51 (double).
template <class Real>
inline SameSizeInt<Real> round_to_integer(Real x) {
  return bit_cast<SameSizeInt<Real>>(x + kRoundingShift<Real>) -
         bit_cast<SameSizeInt<Real>>(kRoundingShift<Real>);
}

/// Converts an integer of magnitude below 2^51. Unlike a cast, this is vectorized on instruction
/// sets that have no vector conversion from 64-bit integers.
inline double to_double(std::int64_t x) {
  return bit_cast<double>(x + bit_cast<std::int64_t>(kRoundingShift<double>)) -
         kRoundingShift<double>;
}

namespace detail {

// ln(2) is `kLn2High + kLn2Low`. `kLn2High` has few significant bits, so its product with an
// exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = -2.121944400546905827679e-4;

constexpr double compute_inverse_factorial(int n) {
  return n == 0 ? 1 : compute_inverse_factorial(n - 1) / n;
}

/// Evaluates the Taylor series of exp(x) by Horner's method.
template <int degree, int max_degree, class Real>
inline Real evaluate_exp_series(Real x) {
  constexpr auto kCoefficient = static_cast<Real>(compute_inverse_factorial(degree));
  if constexpr (degree == max_degree) {
    return kCoefficient;
  } else {
    return kCoefficient + x * evaluate_exp_series<degree + 1, max_degree>(x);
  }
}

/// Evaluates the Taylor series of atanh(x) / x by Horner's method.
template <int degree, int max_degree, class Real>
inline Real evaluate_atanh_series(Real x_squared) {
  if constexpr (degree == max_degree) {
    return Real{1} / degree;
  } else {
    return Real{1} / degree + x_squared * evaluate_atanh_series<degree + 2, max_degree>(x_squared);
  }
}

}  // namespace detail

/// Returns e^x, which must not overflow. `x` is clamped to at least -60 (float) or -700 (double),
/// because arithmetic on subnormal results is slow.
template <class Real>
inline Real unchecked_exp(Real x) {
  constexpr bool kIsFloat = sizeof(Real) == 4;
  constexpr Real kMinArgument = kIsFloat ? -60 : -700;
  x = x > kMinArgument ? x : kMinArgument;
  // e^x = 2^exponent * e^remainder, where `exponent` is the integer nearest to x / ln(2).
  const Real scaled = x * Real(1.4426950408889634);
  const Real exponent = (scaled + kRoundingShift<Real>)-kRoundingShift<Real>;
  const Real remainder = x - exponent * Real(detail::kLn2High) - exponent * Real(detail::kLn2Low);
  const auto biased_exponent =
      round_to_integer(scaled) + std::numeric_limits<Real>::max_exponent - 1;
  return detail::evaluate_exp_series<0, kIsFloat ? 7 : 12>(remainder) *
         bit_cast<Real>(biased_exponent << kMantissaBits<Real>);
}

/// Returns e^x with the magnitude of `x` clamped to 60 (float) or 700 (double), so it is finite.
template <class Real>
inline Real portable_exp(Real x) {
  constexpr Real kMaxArgument = sizeof(Real) == 4 ? 60 : 700;
  return unchecked_exp(x < kMaxArgument ? x : kMaxArgument);
}

/// Returns the natural logarithm of `x`, which must be positive and not subnormal.
template <class Real>
inline Real portable_log(Real x) {
  using Bits = SameSizeInt<Real>;
  constexpr bool kIsFloat = sizeof(Real) == 4;
  constexpr auto kSqrtHalfBits = static_cast<Bits>(kIsFloat ? 0x3f3504f3 : 0x3fe6a09e667f3bcd);
  constexpr Bits kMantissaMask = (Bits{1} << kMantissaBits<Real>)-1;
  // x = 2^exponent * mantissa, with `mantissa` in [sqrt(1/2), sqrt(2)). The subtraction is unsigned
  // because SIMD lanes whose result the caller discards may contain any bit pattern.
  using Unsigned = std::make_unsigned_t<Bits>;
  const auto offset =
      static_cast<Bits>(bit_cast<Unsigned>(x) - static_cast<Unsigned>(kSqrtHalfBits));
  const Real mantissa = bit_cast<Real>((offset & kMantissaMask) + kSqrtHalfBits);
  const Bits integer_exponent = offset >> kMantissaBits<Real>;
  const Real exponent = kIsFloat ? static_cast<Real>(integer_exponent)
                                 : static_cast<Real>(to_double(integer_exponent));
  const Real ratio = (mantissa - 1) / (mantissa + 1);
  const Real log_mantissa =
      2 * ratio * detail::evaluate_atanh_series<1, kIsFloat ? 7 : 21>(ratio * ratio);
  return exponent * Real(detail::kLn2High) + (log_mantissa + exponent * Real(detail::kLn2Low));
}

/// The probabilities p and 1 - p. Both are stored, since subtraction loses precision near 1.
template <class Real>
struct BinaryProbabilities {
  Real positive;
  Real negative;
};

template <class Real>
inline BinaryProbabilities<Real> sigmoid(Real log_odds) {
  const Real min_odds = unchecked_exp(log_odds < 0 ? log_odds : -log_odds);
  const Real larger = 1 / (1 + min_odds);
  const Real smaller = min_odds * larger;
  return {log_odds < 0 ? smaller : larger, log_odds < 0 ? larger : smaller};
}

}  // namespace hornbeam
