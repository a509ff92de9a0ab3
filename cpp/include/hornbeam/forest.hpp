// Trains random forests and ExtraTrees. A tree's *bag* is the sample of rows that it is trained on,
// and the other rows are *out of bag* for that tree.
#pragma once

#include "hornbeam/decision_tree.hpp"

namespace hornbeam {

/// For ExtraTrees, set `random_cuts` and clear `bootstrap`. See docs/user-guide/random-forests.md.
struct ForestParams : CartParams {
  std::int64_t n_estimators = 100;
  bool bootstrap = true;
  /// The size of a bag: a count, or a fraction of the rows or groups.
  std::optional<std::variant<std::int64_t, double>> max_samples;
  bool balance_classes = false;   ///< Draws the same number of rows from each class.
  bool reweight_classes = false;  ///< Gives all classes the same total weight in each bag.
  bool oob_score = false;
  bool oob_importance = false;

  /// Calls `visit(name, member_pointer)` for each field above, but not for inherited fields.
  template <class Visit>
  static void for_each_field(const Visit& visit) {
#define HORNBEAM_FIELD(name) visit(#name, &ForestParams::name)
    HORNBEAM_FIELD(n_estimators);
    HORNBEAM_FIELD(bootstrap);
    HORNBEAM_FIELD(max_samples);
    HORNBEAM_FIELD(balance_classes);
    HORNBEAM_FIELD(reweight_classes);
    HORNBEAM_FIELD(oob_score);
    HORNBEAM_FIELD(oob_importance);
#undef HORNBEAM_FIELD
  }
};

/// A row that is in every bag has NaN predictions and is excluded from the scores.
struct OutOfBag {
  std::vector<double> predictions;      ///< Row-major, with one value per output.
  std::vector<double> scores;           ///< The accuracy or R^2 after each tree.
  std::vector<double> importances;      ///< Each column's permutation importance: mean over trees.
  std::vector<double> importance_stds;  ///< Its standard deviation over the trees.
};

struct Forest {
  Model model;
  OutOfBag out_of_bag;
  /// A hash of all inputs that determine the bags. It is 0 if they changed between warm starts.
  std::uint64_t bag_digest = 0;
};

/// The optional inputs of `train_forest`.
struct ForestExtras {
  std::optional<ColumnView> groups;  ///< Rows with equal values are sampled together.
  const Model* initial_model =
      nullptr;  ///< For a warm start: the forest to extend to `n_estimators`.
  std::uint64_t initial_bag_digest = 0;  ///< The `bag_digest` of `initial_model`.
};

/// In distributed training, only the worker of rank 0 returns the complete forest.
Forest train_forest(const TrainingData& data, const ForestParams& params, Executor& executor,
                    const ForestExtras& extras = {});

}  // namespace hornbeam
