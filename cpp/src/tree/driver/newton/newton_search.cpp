#include "tree/driver/newton/newton_search.hpp"

#include <algorithm>

namespace hornbeam {

NewtonSearch::NewtonSearch(const BinnedTable& table, const SparseBinIndex& sparse_index,
                           const NewtonParams& params, const RowPartition& partition,
                           const QuantizedGradients& quantized, std::size_t n_workers)
    : table_(table),
      params_(params),
      quantized_(quantized),
      column_sampler_(table.splittable_columns().size()),
      histogram_search_(table, params, partition, quantized, n_workers),
      zero_gain_search_(table, params, partition) {
  if (params.feature_constraints) feature_filter_.emplace(table, *params.feature_constraints);
  if (sparse_index.size() > 0)
    sparse_search_.emplace(table, sparse_index, partition, params.splitter, n_workers);
  if (table.n_feature_slots() == table.splittable_columns().size() && !params.splitter.oblique)
    return;
  if (params.growth == Growth::kSymmetric) {
    pooled_search_.emplace(table, params.splitter, partition, n_workers);
  } else {
    row_search_.emplace(table, params.splitter, partition, n_workers);
  }
}

void NewtonSearch::start_tree(const TreeTask& task, Executor& executor) {
  targets_.gradients = task.gradients;
  targets_.rules = task.rules;
  min_gain_ = task.min_gain;
  paths_.assign(1, {});
  if (feature_filter_) feature_filter_->start_tree(task.key[kTreeColumnStream]);
  histogram_search_.start_tree(task.gradients, task.rules);
  zero_gain_search_.start_tree(task, quantized_.max_magnitudes());
  if (sparse_search_)
    sparse_search_->start_tree(task.gradients, quantized_.precise_scale(), task.rules, executor);
}

void NewtonSearch::extend_paths(const GrowingTree& tree, const std::vector<NodeId>& parents) {
  const bool is_symmetric = params_.growth == Growth::kSymmetric;
  if (!is_symmetric) paths_.resize(tree.size());
  for (const NodeId id : parents) {
    const Range children = tree[id].children();
    if (children.size() == 0) continue;
    FeatureList path = paths_[is_symmetric ? 0 : id];
    const std::uint32_t feature = tree[id].split.condition.column;
    const auto position = std::lower_bound(path.begin(), path.end(), feature);
    if (position == path.end() || *position != feature) path.insert(position, feature);
    for (std::size_t child = children.begin; child < children.end; ++child)
      paths_[is_symmetric ? 0 : child] = path;
  }
}

/// Samples dense features, and writes one of `masks` for each feature block. Returns the sampled
/// features that are in no block, as indices into the table's splittable columns.
std::vector<std::uint32_t> NewtonSearch::sample_features(RandomKey key,
                                                         const FeatureSet* allowed_features,
                                                         FeatureSlotMask* masks) {
  const std::size_t n_slots = table_.n_feature_slots();
  const std::size_t n_sampled =
      table_.draw_dense_feature_count(params_.splitter.max_features, key[kDrawCountStream]);
  const bool selects_all = n_sampled == table_.splittable_columns().size() && !allowed_features;
  std::fill_n(masks, table_.feature_blocks().size(), selects_all ? ~FeatureSlotMask{0} : 0);
  column_sampler_.reset(key[kColumnStream]);
  const std::uint32_t* sampled = column_sampler_.draw_columns(n_sampled);
  std::vector<std::uint32_t> unblocked_features;
  for (std::size_t i = selects_all ? n_slots : 0; i < n_sampled; ++i) {
    const std::uint32_t index = sampled[i];
    if (allowed_features && !(*allowed_features)[table_.splittable_columns()[index]]) continue;
    if (index >= n_slots) {
      unblocked_features.push_back(index);
    } else {
      masks[index / kFeatureBlockWidth] |= FeatureSlotMask{1} << index % kFeatureBlockWidth;
    }
  }
  return unblocked_features;
}

void NewtonSearch::search_nodes(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                Executor& executor) {
  const std::size_t n_blocks = table_.feature_blocks().size();
  std::vector<FeatureSlotMask> masks(nodes.size() * n_blocks);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    GrowingNode& node = tree[nodes[i]];
    if (feature_filter_)
      node.allowed_features =
          feature_filter_->sample_allowed_features(paths_[nodes[i]], node.key[kColumnStream]);
    sample_features(node.key, node.allowed_features, masks.data() + i * n_blocks);
  }
  histogram_search_.search_nodes(tree, masks.data(), executor);
  if (sparse_search_) sparse_search_->search_nodes(tree, nodes, executor);
  if (row_search_) row_search_->find_splits(tree, nodes, targets_, nullptr, executor);
}

void NewtonSearch::search_level(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                Executor& executor) {
  const RandomKey key = tree[kRoot].key[kLevelStream][tree[nodes[0]].depth];
  const FeatureSet* allowed_features =
      feature_filter_ ? feature_filter_->sample_allowed_features(paths_[0], key[kColumnStream])
                      : nullptr;
  std::vector<FeatureSlotMask> masks(table_.feature_blocks().size());
  const std::vector<std::uint32_t> unblocked_features =
      sample_features(key, allowed_features, masks.data());
  Split split = histogram_search_.search_level(masks.data(), key, executor);
  if (sparse_search_)
    split.update_best(sparse_search_->search_level(nodes, key, allowed_features, executor));
  if (pooled_search_)
    pooled_search_->search_level(split, nodes, targets_, unblocked_features, key, allowed_features,
                                 executor);
  for (const NodeId node : nodes) {
    tree[node].split = split;
    tree[node].allowed_features = allowed_features;
  }
}

std::vector<NodeId> NewtonSearch::find_splits(GrowingTree& tree, const std::vector<NodeId>& parents,
                                              Executor& executor) {
  const std::vector<NodeId>& nodes = histogram_search_.plan_batch(tree, parents);
  if (feature_filter_) extend_paths(tree, parents);
  if (nodes.empty()) return nodes;
  if (sparse_search_) sparse_search_->apply_splits(tree, parents);
  if (params_.growth == Growth::kSymmetric) {
    search_level(tree, nodes, executor);
  } else {
    search_nodes(tree, nodes, executor);
  }
  for (const NodeId node : nodes) {
    Split& split = tree[node].split;
    if (split.gain <= std::max(split.gain_penalty, min_gain_)) split = {};
  }
  zero_gain_search_.split_balanced_nodes(tree, nodes, executor);
  histogram_search_.cache_histograms(tree);
  return nodes;
}

}  // namespace hornbeam
