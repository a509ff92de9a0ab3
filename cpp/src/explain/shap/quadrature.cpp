#include "explain/shap/quadrature.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hornbeam {

std::size_t choose_quadrature_size(std::size_t n_players) {
  // The rule is exact with half as many points as players. With q points the error for t^n falls as
  // exp(-4 q^2 / n), so beyond about 40 players a smaller count reaches rounding error.
  const double sufficient_count = std::ceil(3.2 * std::sqrt(static_cast<double>(n_players)));
  return std::min((n_players + 1) / 2, static_cast<std::size_t>(sufficient_count));
}

std::vector<QuadraturePoint> make_quadrature_rule(std::size_t n_points) {
  const auto n = static_cast<double>(n_points);
  std::vector<QuadraturePoint> rule;
  for (double i = 0; i < n; ++i) {
    // Find root i of the Legendre polynomial of degree n by Newton's method.
    double x = std::cos(M_PI * (i + 0.75) / (n + 0.5)), derivative = 0;
    for (int iteration = 0; iteration < 8; ++iteration) {
      double value = x, previous = 1;
      for (double k = 2; k <= n; ++k)
        previous = std::exchange(value, ((2 * k - 1) * x * value - (k - 1) * previous) / k);
      derivative = n * (previous - x * value) / (1 - x * x);
      x -= value / derivative;
    }
    rule.push_back({(1 - x) / 2, 1 / ((1 - x * x) * derivative * derivative)});
  }
  return rule;
}

}  // namespace hornbeam
