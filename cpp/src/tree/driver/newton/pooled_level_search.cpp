#include "tree/driver/newton/pooled_level_search.hpp"

#include <algorithm>

namespace hornbeam {

PooledLevelSearch::PooledLevelSearch(const BinnedTable& table, const SplitterParams& params,
                                     const RowPartition& partition, std::size_t n_workers)
    : table_(table), params_(params), partition_(partition), residuals_(table.n_rows()) {
  for (std::size_t worker = 0; worker < n_workers; ++worker) workers_.emplace_back(table, params);
}

void PooledLevelSearch::pool_residuals(const std::vector<NodeId>& nodes, const GradientView& view) {
  sample_indices_.clear();
  node_ends_.clear();
  weighted_rows_.clear();
  for (const NodeId node : nodes) {
    const std::size_t offset = sample_indices_.size();
    const std::size_t n_rows = partition_.count_local_rows(node);
    sample_indices_.resize(node_ends_.emplace_back(offset + n_rows));
    const RowSpan rows{sample_indices_.data() + offset, n_rows};
    partition_.copy_rows(node, {0, n_rows}, rows.begin());
    // If a split of this node was undone, the order of its rows depends on the row blocks.
    if (!std::is_sorted(rows.begin(), rows.end())) std::sort(rows.begin(), rows.end());
    BinSums total;
    for (const std::uint32_t row : rows) {
      const PerStatistic<double> weighted = view.get_weighted_row(row);
      weighted_rows_.push_back({weighted.gradient, weighted.hessian, 1});
      total += weighted_rows_.back();
    }
    const double mean = total.hessian > 0 ? total.gradient / total.hessian : 0;
    for (const std::uint32_t row : rows)
      residuals_[row] =
          static_cast<float>(view.gradients[row] - mean * (view.hessians ? view.hessians[row] : 1));
  }
}

/// `branches` is indexed like `sample_indices_`.
double PooledLevelSearch::compute_level_gain(const std::uint8_t* branches, SplitRules rules) const {
  double gain = 0;
  std::size_t i = 0;
  for (const std::size_t end : node_ends_) {
    BinSums children[2];
    for (; i < end; ++i) children[branches[i]] += weighted_rows_[i];
    if (children[0].hessian <= 0 || children[1].hessian <= 0) continue;
    BinSums total = children[0];
    total += children[1];
    gain += SplitGain(total, rules)(children[1]);
  }
  return gain > 0 ? gain : kNoGain;
}

void PooledLevelSearch::search_level(Split& best, const std::vector<NodeId>& nodes,
                                     const SplitTargets& targets,
                                     const std::vector<std::uint32_t>& features, RandomKey key,
                                     const FeatureSet* allowed_features, Executor& executor) {
  pool_residuals(nodes, targets.gradients);
  SplitTargets pooled_targets = targets;
  pooled_targets.gradients.gradients = residuals_.data();
  for (Worker& worker : workers_) worker.is_loaded = false;

  const std::uint32_t* rows = sample_indices_.data();
  const std::size_t n_rows = sample_indices_.size();
  std::vector<Split> splits(features.size() + params_.oblique);
  parallel_for(executor, splits.size(), [&](std::size_t i, std::size_t worker_index) {
    Worker& worker = workers_[worker_index];
    if (!std::exchange(worker.is_loaded, true))
      worker.splitter.load_node(pooled_targets, rows, n_rows, key, {}, allowed_features);
    if (worker.splitter.is_pure()) return;
    Split& split = splits[i];
    split = i < features.size() ? worker.splitter.find_best_split(&features[i], 1)
                                : worker.splitter.find_best_oblique_split();
    if (!split) return;
    split.gain =
        compute_level_gain(worker.router.route_rows(table_, split, rows, n_rows), targets.rules);
    if (split.gain <= split.gain_penalty) split = {};
  });
  for (std::size_t i = 0; i < features.size(); ++i) best.update_best(std::move(splits[i]));
  if (params_.oblique) update_best_with_oblique(best, std::move(splits.back()));
}

}  // namespace hornbeam
