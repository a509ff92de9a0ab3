// Cost estimates for distributed gradient boosting: whether gathering all rows on one worker is
// cheaper than exchanging histograms, and how much memory a fit needs.
#include "hornbeam/gather.hpp"

#include <algorithm>
#include <cmath>

#include "boosting/auto_config/internal_params.hpp"
#include "boosting/params/resolve_params.hpp"
#include "data/binning/quantiles.hpp"

namespace hornbeam {
namespace {

/// A worker may send histograms of up to this multiple of the table size. Gathering sends the table
/// only once, but leaves the other workers idle.
constexpr double kMaxTrafficRatio = 4;
/// The traffic estimate counts at most this many trees. If the table is too large to gather even at
/// this count, building a tree takes far longer than exchanging its histograms.
constexpr double kMaxCountedTrees = 1000;
/// The number of histograms per tree that is assumed for the automatic configuration.
constexpr double kAutomaticHistogramCount = 64;

bool is_automatic(const BoostingParams& params) {
  return !params.n_estimators && params.early_stopping != false;
}

/// Returns the parameters that determine the tree size, with their defaults resolved.
BoostingParams resolve_tree_size(const BoostingParams& user_params) {
  BoostingParams params;
  params.n_estimators = user_params.n_estimators;
  params.growth = user_params.growth;
  params.max_depth = user_params.max_depth;
  params.max_leaf_nodes = user_params.max_leaf_nodes;
  params.min_samples_leaf = user_params.min_samples_leaf;
  params.max_bins = user_params.max_bins;
  const TableView empty_column(0, ColumnView());
  return resolve_params(params, {{empty_column, empty_column, {}}, {}, {}},
                        /*has_validation=*/false);
}

/// A histogram is built for the root, and for one child of each split that may be split again.
double count_histograms_per_tree(const BoostingParams& params, double row_count) {
  // Leaf-wise growth evaluates splits in batches, and then discards some.
  constexpr double kHistogramsPerLeaf = 1.5;
  return std::min({std::exp2(static_cast<double>(*params.max_depth - 1)),
                   kHistogramsPerLeaf * static_cast<double>(*params.max_leaf_nodes),
                   row_count / static_cast<double>(*params.min_samples_leaf)});
}

}  // namespace

bool should_gather_rows(const BoostingParams& params, std::size_t row_count,
                        std::size_t output_count) {
  // The sample for the bin edges would be the entire table.
  if (row_count <= kEdgeSampleRows) return true;
  const BoostingParams resolved = resolve_tree_size(params);
  const auto real_row_count = static_cast<double>(row_count);
  const std::size_t histograms_per_node =
      params.vector_leaves == true ? std::min(output_count, InternalParams().max_split_targets)
                                   : output_count;
  double tree_count =
      static_cast<double>(*resolved.n_estimators) * static_cast<double>(histograms_per_node);
  double histogram_count = count_histograms_per_tree(resolved, real_row_count);
  if (is_automatic(params)) {
    tree_count = kMaxCountedTrees;
    if (!params.max_depth && !params.max_leaf_nodes) histogram_count = kAutomaticHistogramCount;
  }
  // A packed histogram bin and a float64 value both take 8 bytes, so the number of bins is
  // comparable with the number of rows.
  const double bins_per_column = std::min(tree_count, kMaxCountedTrees) * histogram_count *
                                 static_cast<double>(*resolved.max_bins);
  return bins_per_column > kMaxTrafficRatio * real_row_count;
}

double estimate_boosting_memory(const BoostingParams& params, std::size_t row_count,
                                std::size_t column_count, std::size_t output_count) {
  constexpr double kBytesPerValue = 3;
  constexpr double kBytesPerRow = 50;
  constexpr double kBytesPerScore = 24;
  // The automatic configuration holds several models' training state at once.
  const double model_count = is_automatic(params) ? 4 : 1;
  const double bytes_per_model = kBytesPerRow + kBytesPerScore * static_cast<double>(output_count);
  return static_cast<double>(row_count) *
         (kBytesPerValue * static_cast<double>(column_count) + model_count * bytes_per_model);
}

}  // namespace hornbeam
