// Trains AdaBoost with CART trees: SAMME for classification and AdaBoost.R2 for regression.
#pragma once

#include "hornbeam/decision_tree.hpp"

namespace hornbeam {

/// The function that AdaBoost.R2 applies to an absolute error divided by the maximum error.
enum class AdaBoostLoss : std::uint8_t { kLinear, kSquare, kExponential };

/// See docs/user-guide/adaboost.md.
struct AdaBoostParams : CartParams {
  std::int64_t n_estimators = 50;
  double learning_rate = 1;
  std::optional<AdaBoostLoss> loss;  ///< For regression only.

  /// Calls `visit(name, member_pointer)` for each field above, but not for inherited fields.
  template <class Visit>
  static void for_each_field(const Visit& visit) {
#define HORNBEAM_FIELD(name) visit(#name, &AdaBoostParams::name)
    HORNBEAM_FIELD(n_estimators);
    HORNBEAM_FIELD(learning_rate);
    HORNBEAM_FIELD(loss);
#undef HORNBEAM_FIELD
  }
};

struct AdaBoostResult {
  Model model;
  std::vector<double> tree_weights;
  std::vector<double> tree_errors;  ///< Each tree's weighted training error.
};

AdaBoostResult train_adaboost(const TrainingData& data, const AdaBoostParams& params,
                              Executor& executor);

}  // namespace hornbeam
