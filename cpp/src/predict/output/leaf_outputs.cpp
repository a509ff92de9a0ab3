#include "predict/output/leaf_outputs.hpp"

#include <cmath>

#include "predict/leaf_finder.hpp"
#include "util/weighted_select.hpp"

namespace hornbeam {
namespace {

/// Calls `visit(rows, leaves)` for each parallel task. `leaves` is a row-major matrix with one
/// column for each tree.
template <class Visit>
void for_each_leaf_matrix(ModelSlice slice, const TableView& table, Executor& executor,
                          const Visit& visit) {
  slice.reader.validate_table(table, "X", executor);
  const std::size_t n_trees = slice.trees.size();
  const std::size_t task_rows = choose_rows_per_task(table.n_rows(), n_trees, executor);
  parallel_for_blocks(executor, table.n_rows(), task_rows, [&](Range rows, std::size_t worker) {
    std::vector<const Node*> leaves(rows.size() * n_trees);
    FeatureReader::Buffers buffers;
    for_each_leaf(
        slice.trees, FeatureTable(slice.reader.read_features(table, rows, buffers)),
        [&] { executor.check_cancelled(worker); },
        [&](std::size_t row, const Tree& tree, const Node& leaf) {
          leaves[row * n_trees + (&tree - slice.trees.first)] = &leaf;
        });
    visit(rows, leaves.data());
  });
}

/// Sets `samples` to the training targets in one row's `leaves`, and returns their total
/// weight. Each tree has the same weight, which is divided equally among the samples of its leaf.
std::int64_t gather_samples(TreeSpan trees, const Node* const* leaves, std::size_t output,
                            std::vector<WeightedValue>& samples) {
  constexpr std::uint32_t kTreeWeight = 720'720 * 1024;  // a multiple of every count up to 16
  samples.clear();
  std::int64_t total_weight = 0;
  for (const Tree& tree : trees) {
    const Node& leaf = **leaves++;
    const std::uint32_t first_sample = leaf.index ? tree.leaf_sample_ends[leaf.index - 1] : 0;
    const std::uint32_t n_samples = tree.leaf_sample_ends[leaf.index] - first_sample;
    const double* values = n_samples
                               ? &tree.leaf_samples[std::size_t{first_sample} * tree.n_outputs]
                               : tree.get_leaf_values(leaf);
    // A leaf without samples is represented by its leaf value.
    const std::uint32_t n_values = std::max(n_samples, 1u);
    for (std::size_t i = 0; i < n_values; ++i) {
      samples.push_back(
          {values[i * tree.n_outputs + output], std::max(kTreeWeight / n_values, 1u)});
      total_weight += samples.back().weight;
    }
  }
  return total_weight;
}

}  // namespace

void write_leaf_indices(ModelSlice slice, const TableView& table, std::int32_t* out,
                        Executor& executor) {
  const std::size_t n_trees = slice.trees.size();
  for_each_leaf_matrix(slice, table, executor, [&](Range rows, const Node* const* leaves) {
    for (std::size_t i = 0; i < rows.size() * n_trees; ++i) {
      out[rows.begin * n_trees + i] = static_cast<std::int32_t>(leaves[i]->index);
    }
  });
}

void write_quantiles(ModelSlice slice, const TableView& table, const std::vector<double>& levels,
                     double* out, Executor& executor) {
  const std::size_t n_outputs = slice.model.n_outputs();
  const auto has_samples = [&](const Tree& tree) {
    return !tree.leaf_sample_ends.empty() && tree.n_outputs == n_outputs;
  };
  require(slice.model.aggregation == Aggregation::kMean &&
              std::all_of(slice.trees.begin(), slice.trees.end(), has_samples),
          "only a regression forest predicts quantiles; fit a RandomForestRegressor or an "
          "ExtraTreesRegressor without monotonic_cst, which the quantiles would violate");
  for (const double level : levels) {
    require(level >= 0 && level <= 1, "quantiles must be from 0 to 1; got ", level);
  }
  for_each_leaf_matrix(slice, table, executor, [&](Range rows, const Node* const* leaves) {
    std::vector<WeightedValue> samples;
    double* next_quantile = out + rows.begin * n_outputs * levels.size();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (std::size_t output = 0; output < n_outputs; ++output) {
        const auto total_weight =
            gather_samples(slice.trees, leaves + row * slice.trees.size(), output, samples);
        for (const double level : levels) {
          const std::int64_t target_weight =
              std::llround(level * static_cast<double>(total_weight));
          *next_quantile++ =
              select_by_weight(samples.data(), samples.size(),
                               std::clamp<std::int64_t>(target_weight, 1, total_weight));
        }
      }
    }
  });
}

}  // namespace hornbeam
