// The portable math functions agree with libm's long double functions to a few rounding errors.
#include "util/portable_math.hpp"

#include <cmath>
#include <iostream>

#include "util/check.hpp"
#include "util/random.hpp"

using namespace hornbeam;

template <class Real>
void check_close(const char* name, Real input, Real actual, long double expected) {
  const long double tolerance = 4 * std::numeric_limits<Real>::epsilon() * std::abs(expected);
  require(std::abs(actual - expected) <= tolerance, name, "(", input, ") is ", actual,
          ", expected ", expected);
}

template <class Real>
void check_exp(Real x) {
  check_close("exp", x, unchecked_exp(x), expl(x));
  check_close("exp", -x, portable_exp(-x), expl(-x));
  check_close("sigmoid", x, sigmoid(x).positive, 1 / (1 + expl(-x)));
  check_close("complement", -x, sigmoid(-x).negative, 1 / (1 + expl(-x)));
}

int main() {
  for (std::uint64_t i = 0; i < 100'000; ++i) {
    const double uniform = RandomKey(i).draw_uniform();
    check_exp(-700 * uniform * uniform * uniform);
    check_exp(static_cast<float>(-60 * uniform * uniform * uniform));
    for (const double x :
         {std::exp(1400 * uniform - 700), 1 + uniform, 1 + (uniform - 0.5) * 1e-9}) {
      check_close("log", x, portable_log(x), logl(x));
    }
  }
  require(unchecked_exp(0.0) == 1 && portable_log(1) == 0, "expected exp(0) == 1 and log(1) == 0");
  require(std::isnormal(unchecked_exp(-HUGE_VAL)),
          "expected unchecked_exp(-inf) to saturate at a normal number");
  std::cout << "ok\n";
}
