// The Newton gain of a binary split, which every splitter uses. With gradient sums G and Hessian
// sums H, each G soft-thresholded by the L1 term, it is
//   G_left^2 / (H_left + l2) + G_right^2 / (H_right + l2) - G^2 / (H + l2).
//
// It is evaluated in an equivalent form that takes one division, subtracts no large squares, and
// is exactly symmetric in the children. With a = (H_left + l2) / (H + 2 l2), and b likewise for the
// right child:
//   imbalance = G_left b - G_right a
//   score     = imbalance^2 / (a b) + (G_left + G_right)^2 - G^2
//   gain      = score / (H + 2 l2) - G^2 l2 / ((H + l2) (H + 2 l2))
// The last two terms of the score cancel unless there is an L1 term.
//
// `Real` is a floating-point scalar or a built-in vector of them. For an xsimd batch, pass its
// `data` member: xsimd's own division is inexact on NEON. This header includes nothing, so that
// device code can use it.
#pragma once

namespace hornbeam {

/// Moves `gradient_sum` toward zero by `l1`, without crossing zero.
template <class Real>
[[gnu::always_inline]] inline Real soft_threshold(Real gradient_sum, Real l1) {
  const Real at_most_l1 = gradient_sum < l1 ? gradient_sum : l1;
  return gradient_sum - (at_most_l1 > -l1 ? at_most_l1 : -l1);
}

/// Positive if the left child has the higher regularized mean gradient.
template <class Real>
[[gnu::always_inline]] inline Real compute_imbalance(Real left_gradient, Real right_gradient,
                                                     Real a, Real b) {
  return left_gradient * b - right_gradient * a;
}

/// The score without an L1 term.
template <class Real>
[[gnu::always_inline]] inline Real compute_split_score(Real left_gradient, Real right_gradient,
                                                       Real a, Real b) {
  const Real imbalance = compute_imbalance(left_gradient, right_gradient, a, b);
  return imbalance * imbalance / (a * b);
}

/// The score with an L1 term. All three gradient sums must already be soft-thresholded.
template <class Real>
[[gnu::always_inline]] inline Real compute_l1_split_score(Real left_gradient, Real right_gradient,
                                                          Real parent_gradient, Real a, Real b) {
  const Real children = left_gradient + right_gradient;
  return compute_split_score(left_gradient, right_gradient, a, b) +
         (children - parent_gradient) * (children + parent_gradient);
}

/// The terms of the gain that are the same for all splits of one node:
/// gain = score * score_factor - gain_offset.
struct ParentTerms {
  /// Scores of a node with constant gradients are pure rounding error. `noise_floor`, the square of
  /// their relative error, is subtracted so that they do not count as a gain.
  ParentTerms(double gradient_sum, double hessian_sum, double l1, double l2, double noise_floor)
      : gradient(soft_threshold(gradient_sum, l1)),
        score_factor(1 / (hessian_sum + 2 * l2)),
        gain_offset(gradient * gradient / (hessian_sum + l2) * (l2 * score_factor + noise_floor)) {}

  double compute_gain(double score) const { return score * score_factor - gain_offset; }

  double gradient;  ///< Soft-thresholded.
  double score_factor;
  double gain_offset;
};

/// The leaf value that minimizes the second-order approximation of the loss.
inline double compute_newton_step(double gradient_sum, double hessian_sum, double l1, double l2) {
  const double curvature = hessian_sum + l2;
  return curvature > 0 ? -soft_threshold(gradient_sum, l1) / curvature : 0;
}

/// One node's term in the gain, G^2 / (H + l2), for nodes with any number of children.
inline double compute_leaf_score(double gradient_sum, double hessian_sum, double l1, double l2) {
  return -soft_threshold(gradient_sum, l1) * compute_newton_step(gradient_sum, hessian_sum, l1, l2);
}

}  // namespace hornbeam
