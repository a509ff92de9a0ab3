// Finds binary categorical splits, which send a set of categories left. The categories of the node
// are sorted, and the best prefix of that order is the set. With one target statistic they are
// sorted by its mean, which gives the optimal set (Fisher, 1958).
#pragma once

#include <vector>

#include "tree/exact/threshold_finder.hpp"
#include "tree/split_gain.hpp"

namespace hornbeam {

/// The sorted categories of a node, of which the first `n_left` go left.
struct CategorySet {
  double gain = kNoGain;
  std::vector<std::uint32_t> categories;
  std::size_t n_left = 0;
  double n_rows = 0;
  std::vector<double> weights;  ///< Indexed like `categories`. In boosting, these are Hessian sums.

  explicit operator bool() const { return gain >= 0; }
};

/// Returns an upper estimate of the gain on pure noise, in units of the gradient variance: the mean
/// of a chi-squared variable plus two standard deviations.
inline double compute_null_gain(std::size_t degrees_of_freedom) {
  const auto mean = static_cast<double>(degrees_of_freedom);
  return mean + 2 * std::sqrt(2 * mean);
}

/// On noise, the best set achieves about 2 / pi of the gain of separating all categories.
constexpr double kSetNullGainFraction = 0.64;
/// With up to this many categories, a set split overfits little more than a threshold does.
constexpr std::size_t kUnpenalizedCategories = 16;

/// A high-cardinality column is penalized even in a node with few categories, because new rows in
/// that node will have other categories.
inline std::size_t count_unpenalized_categories(std::size_t n_column_bins) {
  return n_column_bins > 1 + kMaxSetSplitCategories ? 2 : kUnpenalizedCategories;
}

/// Returns the gain penalty in units of the gradient variance. Without it, an ensemble would use
/// its trees to memorize rare categories.
inline double compute_set_penalty(const CategorySet& set, std::size_t n_unpenalized) {
  const std::size_t n_categories = set.categories.size();
  if (n_categories <= n_unpenalized) return 0;
  // The fraction rises to 1 at one row per category, where a set separates two classes perfectly.
  const double fraction = kSetNullGainFraction + (1 - kSetNullGainFraction) *
                                                     static_cast<double>(n_categories) / set.n_rows;
  return fraction * compute_null_gain(n_categories - n_unpenalized);
}

/// The categories that take one branch. Missing values are category 0.
struct CategoryGroup {
  std::vector<std::uint32_t> categories;
  double present_weight = 0;  ///< The weight of the rows whose value is not missing.
};

/// Returns the left and the right group of `set`.
std::vector<CategoryGroup> make_category_groups(const CategorySet& set);

/// Returns a split with one branch for each group. If the node has missing values, unseen
/// categories take the branch with the highest `present_weight`, which can differ from that of
/// missing values.
Split make_multiway_split(std::uint32_t column, const std::vector<CategoryGroup>& groups,
                          double gain);
Split make_set_split(std::uint32_t column, const CategorySet& set);

/// Each returned set is valid until the next call.
class CategorySetSplitter {
 public:
  /// Searches the rows of the node that `finder` has loaded.
  const CategorySet& find_best_set(ThresholdFinder& finder, const BinView& categories,
                                   RandomKey key);
  /// Searches a histogram of gradient boosting. `rules` and the gain are in the histogram's units.
  const CategorySet& find_best_set(const BinSums* histogram, std::size_t n_categories,
                                   SplitRules rules, OrderedScan& scan);

 private:
  struct CategoryStats {
    std::uint32_t category;
    double weight, sum, count;
    double sort_key;
  };

  struct Accumulator {
    double weight, sum;
    std::uint32_t count;
  };

  /// An element of the sparse matrix of categories by target statistics. Duplicates are summed.
  struct MatrixEntry {
    std::uint32_t stats_index, statistic;
    double value;
  };

  void accumulate_categories(const RowContributions<double>& rows, const BinView& categories,
                             const std::uint32_t* sample_indices);
  void build_matrix(const RowContributions<double>& rows);
  void set_keys_to_component_scores(const RowContributions<double>& rows, RandomKey key);
  void set_keys_to_means();
  void sort_categories();
  SplitCandidate scan_by_mean(const RowContributions<double>& rows, OrderedScan& scan);
  const CategorySet& make_result(const SplitCandidate& candidate);

  std::vector<CategoryStats> stats_;          // One for each category of the node.
  std::vector<Accumulator> accumulators_;     // By category, and all zero between calls.
  std::vector<std::uint32_t> stats_indices_;  // Maps a category to its index in `stats_`.
  std::vector<std::uint32_t> row_categories_;
  std::vector<std::uint32_t> node_categories_;
  std::vector<MatrixEntry> matrix_;
  std::vector<double> loadings_;
  std::vector<double> sorted_histogram_;
  CategorySet result_;
};

}  // namespace hornbeam
