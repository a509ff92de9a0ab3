// Gauss-Legendre quadrature on [0, 1]. A path-dependent SHAP value is the integral of a polynomial
// with one linear factor for each other player on a path, so a few points evaluate it exactly.
#pragma once

#include <cstddef>
#include <vector>

namespace hornbeam {

struct QuadraturePoint {
  double t;
  double weight;
};

/// Returns a point count that integrates a path of `n_players` players to within rounding error.
std::size_t choose_quadrature_size(std::size_t n_players);

std::vector<QuadraturePoint> make_quadrature_rule(std::size_t n_points);

}  // namespace hornbeam
