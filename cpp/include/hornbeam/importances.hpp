// Feature importances from the splits of a model, and from permuting the columns of a table
// (Breiman, 2001). SHAP importances are in shap.hpp. Every function requires a valid model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hornbeam/executor.hpp"
#include "hornbeam/model.hpp"
#include "hornbeam/table.hpp"

namespace hornbeam {

/// The total gain and split count of each column. A split that reads several columns is divided
/// among them.
struct SplitImportances {
  std::vector<double> gains;
  std::vector<double> counts;
};

/// If `tree_weights` is not empty, the gains of each tree are first scaled to sum to its weight.
SplitImportances compute_split_importances(const Model& model,
                                           const std::vector<double>& tree_weights = {});

constexpr std::size_t kMaxRepeats = 10'000;

/// Describes a permutation experiment. The rows of each of the column `groups` are permuted
/// `n_repeats` times, while the other columns are unchanged.
struct PermutationJob {
  TableView table;
  std::vector<std::vector<std::uint32_t>> groups;
  std::size_t n_repeats = 5;
  std::uint64_t random_state = 0;
  std::optional<ColumnView> weights = {};  ///< Rows of weight 0 are excluded.
  std::optional<TableView> offsets = {};   ///< If the model requires them. Not permuted.
};

enum class PermutationMetric : std::uint8_t { kLogLoss, kAccuracy, kRmse, kMae };

/// Returns the increase in loss that each permutation causes, as groups x repeats. `targets` holds
/// regression targets, or indices into `model.classes`.
std::vector<double> compute_permutation_importances(const Model& model, const PermutationJob& job,
                                                    const TableView& targets,
                                                    PermutationMetric metric, Executor& executor);

/// Writes predictions from which the caller can compute any other metric. `out` receives the
/// responses of the rows of positive weight for each group and repeat, and then without
/// permutation.
void predict_permuted(const Model& model, const PermutationJob& job, double* out,
                      Executor& executor);

}  // namespace hornbeam
