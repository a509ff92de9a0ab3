// Limits the training time and model size of the automatic configuration, from the dimensions of
// the table. The limits change gradually with those dimensions, so that adding a row or a class
// never makes a fit much slower or much less accurate.
#pragma once

#include "data/examples.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

constexpr std::size_t kMaxMemberCount = 4;
/// The automatic value of `InternalParams::max_split_targets`.
constexpr std::size_t kDefaultSplitTargetCount = 3;
constexpr double kMinRowFraction = 0.15;

struct TableSize {
  std::size_t row_count;
  std::size_t column_count;
  std::size_t class_count;  ///< 0 for regression, or if there are several targets.
  std::size_t output_count;
  /// The number of independent rows or groups, reduced further if one of two classes is rare.
  double effective_row_count;
};

/// `examples` are the training rows of `data`.
TableSize measure_table(const TrainingData& data, const Examples& examples,
                        const BoostingParams& params);

struct Budget {
  std::size_t member_count;  ///< The number of candidate configurations to train and average.
  bool is_large;             ///< Whether the training time allows only one candidate.
  std::size_t max_fold_count;
  double rate_factor;   ///< Multiplies the learning rate, which reduces the round count.
  double row_fraction;  ///< The fraction of the rows on which each tree is grown.
  double max_member_rounds;
  int depth_reduction;  ///< The number of times that the leaf count of each tree is halved.
};

Budget compute_budget(const TableSize& size, bool has_vector_leaves);

}  // namespace hornbeam
