#include "tree/exact/cart_grower.hpp"

#include <algorithm>

#include "tree/driver/pruning.hpp"
#include "tree/exact/cart_leaf_fitter.hpp"
#include "tree/partition/binned_tree.hpp"

namespace hornbeam {

CartGrower::CartGrower(const BinnedTable& table, const CartGrowerParams& params,
                       std::size_t n_workers)
    : table_(table),
      params_(params),
      partition_(table, n_workers, RowPartition::kSingleBlock),
      row_search_(table, params.splitter, partition_, n_workers) {}

Tree CartGrower::grow_tree(const SplitTargets& targets, RandomKey key, Executor& executor) {
  double total_weight = 0;
  partition_.reset_if([&](std::size_t sample_index) {
    const double weight = *targets.get_record(sample_index);
    total_weight += weight;
    return weight > 0;
  });
  targets_ = targets;
  targets_.packed_records = pack_records(total_weight);
  // A leaf that meets the limit exactly must not fail it through rounding. Packed weights are
  // unscaled integers, so their limit must also be an integer.
  const double min_leaf_weight = params_.min_weight_fraction_leaf * total_weight * (1 - 1e-12);
  targets_.rules = {0, targets_.packed_records ? std::ceil(min_leaf_weight) : min_leaf_weight,
                    static_cast<double>(params_.min_samples_leaf)};
  min_gain_ = params_.min_impurity_decrease * total_weight;
  bounds_.assign(!params_.splitter.monotone_signs.empty(), {});

  // Each tree gets a new policy, so that it cannot depend on its thread's previous tree.
  const auto policy = params_.max_leaf_nodes == kNoLimit
                          ? make_depth_first_policy(executor.n_workers())
                          : make_leaf_wise_policy(params_.max_leaf_nodes);
  hornbeam::grow_tree(nodes_, {partition_, *this, *policy}, key, executor);
  if (params_.ccp_alpha > 0) prune_by_cost_complexity(nodes_, params_.ccp_alpha * total_weight);
  return finalize_tree(key, executor);
}

/// Converts `nodes_` to a model tree and fits its leaves.
Tree CartGrower::finalize_tree(RandomKey key, Executor& executor) const {
  BinnedTree result(nodes_);
  CartLeafFitter fitter(targets_, result.tree, params_.should_store_samples);
  std::vector<RowSpan> leaf_rows(result.leaves.size());
  for (std::size_t i = 0; i < leaf_rows.size(); ++i)
    leaf_rows[i] = partition_.get_rows(result.leaves[i], 0);
  const std::vector<NodeId> neighborhoods = find_neighborhoods();
  for (Node& node : result.tree.nodes) {
    if (!node.is_leaf()) continue;
    if (node.index % 1024 == 0) executor.check_cancelled(0);
    // The hardware prefetcher cannot predict the rows of consecutive leaves.
    const auto get_rows_ahead = [&](std::size_t distance) {
      return leaf_rows[std::min(node.index + distance, leaf_rows.size() - 1)];
    };
    __builtin_prefetch(get_rows_ahead(16).rows);
    const RowSpan upcoming = get_rows_ahead(6);
    for (std::size_t i = 0; i < 4; ++i)
      __builtin_prefetch(targets_.get_record(upcoming.rows[std::min(i, upcoming.size - 1)]));
    const NodeId id = result.leaves[node.index];
    const RowSpan rows = leaf_rows[node.index];
    const RowSpan neighborhood =
        neighborhoods.empty() ? rows : partition_.get_rows(neighborhoods[id], 0);
    fitter.fit_leaf(node, rows, neighborhood, bounds_.empty() ? LeafBounds() : bounds_[id],
                    key[kLeafSampleStream][node.index]);
  }
  result.propagate_covers();
  result.tree.leaf_values.shrink_to_fit();
  result.tree.leaf_samples.shrink_to_fit();
  return std::move(result.tree);
}

/// Returns for each node its lowest ancestor, or itself, with at least `kNeighborCount` rows. The
/// result is empty unless `should_sample_neighbors` is set.
std::vector<NodeId> CartGrower::find_neighborhoods() const {
  std::vector<NodeId> neighborhoods(params_.should_sample_neighbors ? nodes_.size() : 0, kRoot);
  for (NodeId node = 0; node < neighborhoods.size(); ++node) {
    if (nodes_[node].n_rows >= kNeighborCount) neighborhoods[node] = node;
    const Range children = nodes_[node].children();
    std::fill_n(&neighborhoods[children.begin], children.size(), neighborhoods[node]);
  }
  return neighborhoods;
}

/// Returns `SplitTargets::packed_records`, or null if the records do not fit that format. At 4
/// bytes per row instead of 16, the records of a larger table stay in cache.
const std::uint32_t* CartGrower::pack_records(double total_weight) {
  constexpr double kMaxPackedWeight = (1 << (32 - kClassBits)) - 1;
  if (targets_.n_classes == 0 || targets_.n_targets > 1 || total_weight >= 0x1p30) return nullptr;
  std::uint32_t* packed = ensure_size(packed_records_, table_.n_rows());
  for (const std::uint32_t sample_index : partition_.get_rows(kRoot, 0)) {
    const double* record = targets_.get_record(sample_index);
    const auto weight = static_cast<std::uint32_t>(std::min(record[0], kMaxPackedWeight));
    if (weight != record[0]) return nullptr;
    packed[sample_index] = weight << kClassBits | static_cast<std::uint32_t>(record[1]);
  }
  return packed;
}

double CartGrower::compute_root_impurity() const {
  const RowSpan rows = partition_.get_rows(kRoot, 0);
  ThresholdFinder finder({});
  finder.load_node(targets_, rows.rows, rows.size);
  return finder.node().is_pure() ? 0 : finder.compute_impurity();
}

/// The children inherit `bounds`. After a split on a constrained column, the midpoint of their
/// values also becomes the upper bound of one child and the lower bound of the other.
void CartGrower::set_child_bounds(const GrowingNode& parent, LeafBounds bounds) {
  const Range children = parent.children();
  std::fill(bounds_.data() + children.begin, bounds_.data() + children.end, bounds);
  const Split& split = parent.split;
  if (split.categorical_split() || split.projection()) return;
  const int sign = params_.splitter.monotone_signs[split.condition.column];
  if (sign == 0) return;
  const double left_value =
      compute_leaf_value(targets_, partition_.get_rows(parent.first_child, 0), 0);
  const double right_value =
      compute_leaf_value(targets_, partition_.get_rows(parent.first_child + 1, 0), 0);
  const double midpoint = std::clamp(left_value / 2 + right_value / 2, bounds.low, bounds.high);
  bounds_[parent.first_child + (sign < 0)].high = midpoint;
  bounds_[parent.first_child + (sign > 0)].low = midpoint;
}

std::vector<NodeId> CartGrower::find_splits(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                            Executor& executor) {
  if (!bounds_.empty()) bounds_.resize(tree.size());
  std::vector<NodeId> searched;
  searched.reserve(2 * nodes.size());
  for (const NodeId parent : nodes) {
    const Range ids = tree.size() == 1 ? Range{0, 1} : tree[parent].children();
    if (!bounds_.empty() && tree.size() > 1) set_child_bounds(tree[parent], bounds_[parent]);
    for (std::size_t id = ids.begin; id < ids.end; ++id) {
      const GrowingNode& node = tree[id];
      if (node.depth < params_.max_depth && node.n_rows >= params_.min_samples_split &&
          node.n_rows / 2 >= params_.min_samples_leaf) {
        searched.push_back(static_cast<NodeId>(id));
      }
    }
  }
  row_search_.find_splits(tree, searched, targets_, bounds_.empty() ? nullptr : bounds_.data(),
                          executor);
  for (const NodeId id : searched) {
    if (tree[id].split.gain < min_gain_) tree[id].split = {};
  }
  return searched;
}

}  // namespace hornbeam
