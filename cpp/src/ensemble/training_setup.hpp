// The steps that all learners take before their first tree: validating parameters, creating the
// empty model, and translating parameters for binning and split search.
#pragma once

#include <optional>

#include "data/binning/binned_table.hpp"
#include "data/examples.hpp"
#include "tree/exact/node_splitter.hpp"
#include "util/check.hpp"

namespace hornbeam {

constexpr std::int64_t kMaxByteBins = kMaxEdges + 1;

/// The random streams that are derived from `random_state`. Reordering them changes trained models.
enum RandomUse : std::uint64_t { kValidationSplit, kBinEdges, kRounds, kTargetEncoding, kRowOrder };

/// Throws InvalidInput unless `value` is between the inclusive bounds.
void check_range(std::int64_t value, const char* name, std::int64_t min_value,
                 std::int64_t max_value = kNoLimit);
/// Sets an empty `value` to `default_value`, and then calls `check_range`.
void resolve_parameter(std::optional<std::int64_t>& value, const char* name,
                       std::int64_t default_value, std::int64_t min_value,
                       std::int64_t max_value = kNoLimit);

/// Returns a model without trees, with the columns and classes of `data` and one output for each
/// class or target.
Model make_empty_model(const TrainingData& data);

/// Throws InvalidInput unless both models have the same columns, classes and outputs.
void check_warm_start_compatible(const Model& initial_model, const Model& model);

/// Validates `monotonic_cst`, and returns its signs, or an empty list if no column is constrained.
std::vector<std::int8_t> make_monotone_signs(
    const std::optional<std::vector<std::int64_t>>& monotonic_cst,
    const ConditionParams& conditions, const Schema& schema);

/// Scales `n_columns`, a value of `max_features`, so that it selects the same fraction of
/// `n_features`, which includes derived features.
inline std::size_t scale_max_features(std::int64_t n_columns, const Schema& schema,
                                      std::size_t n_features) {
  return ceil_divide(static_cast<std::size_t>(n_columns) * n_features, schema.n_columns);
}

struct SplitSearchLimits {
  std::int64_t max_bins;
  std::size_t max_features;  ///< Already scaled by `scale_max_features`.
  std::int64_t max_leaf_nodes;
};

/// Validates the split types in `conditions` against `schema`, and returns the search parameters.
SplitterParams make_splitter_params(const ConditionParams& conditions, const Schema& schema,
                                    SplitSearchLimits limits);

BinningParams make_binning_params(const Schema& schema, std::int64_t max_bins, RandomKey seed_key);

/// Calls `grow(tree_index, thread_index, executor)` for each of `n_trees`, in any order. While
/// enough trees remain, each is grown on one thread, which avoids synchronization. The last few use
/// all threads, and get `executor.n_workers()` as their `thread_index`.
template <class Grow>
void train_trees_in_parallel(std::size_t n_trees, Executor& executor, const Grow& grow) {
  const std::size_t thread_count = executor.n_workers();
  const std::size_t remainder = n_trees % thread_count;
  const std::size_t concurrent_count = 2 * remainder > thread_count ? n_trees : n_trees - remainder;
  parallel_for(executor, concurrent_count, [&](std::size_t tree_index, std::size_t thread_index) {
    Executor serial_executor([&] { executor.check_cancelled(thread_index); });
    grow(tree_index, thread_index, serial_executor);
  });
  for (std::size_t tree_index = concurrent_count; tree_index < n_trees; ++tree_index)
    grow(tree_index, thread_count, executor);
}

}  // namespace hornbeam
