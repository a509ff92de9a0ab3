#include "tree/driver/newton/newton_grower.hpp"

namespace hornbeam {
namespace {

std::unique_ptr<GrowthPolicy> make_growth_policy(const NewtonParams& params) {
  // Without a limit on the leaves, leaf-wise growth gives the same tree as level-wise growth.
  if (params.growth == Growth::kLeafWise && params.max_leaves != kNoLimit)
    return make_leaf_wise_policy(params.max_leaves);
  return make_level_wise_policy(params.max_leaves, params.growth == Growth::kSymmetric);
}

}  // namespace

NewtonGrower::NewtonGrower(const BinnedTable& table, const SparseBinIndex& sparse_index,
                           const NewtonParams& params, std::size_t n_workers)
    : params_(params),
      n_rows_(table.n_rows()),
      quantized_(table.n_rows(), params.n_channels),
      partition_(table, n_workers, RowPartition::kMultipleBlocks),
      search_(table, sparse_index, params, partition_, quantized_, n_workers),
      policy_(make_growth_policy(params)) {}

/// Sums a nonnegative value over the local rows of `node`. The sum is an integer, because the order
/// of the rows depends on the number of threads.
template <class GetValue>
std::int64_t NewtonGrower::sum_fixed_point(NodeId node, double scale,
                                           const GetValue& get_value) const {
  std::int64_t sum = 0;
  partition_.for_each_row(node, [&](std::uint32_t sample_index) {
    sum += static_cast<std::int64_t>(get_value(sample_index) * scale + 0.5);
  });
  return sum;
}

/// Returns 1 for each of `nodes` whose Hessian sum is below the minimum in every channel.
std::vector<std::uint8_t> NewtonGrower::find_nodes_below_min_hessian(Range nodes,
                                                                     const TreeTask& task,
                                                                     Executor& executor) const {
  const std::size_t n_channels = params_.n_channels;
  const double scale = precise_scale().hessian;
  std::vector<std::int64_t> hessian_sums(nodes.size() * n_channels);
  parallel_for(executor, hessian_sums.size(), [&](std::size_t i, std::size_t) {
    const GradientView view = task.gradients.get_channel(i % n_channels, n_rows_);
    const auto node = static_cast<NodeId>(nodes.begin + i / n_channels);
    hessian_sums[i] = sum_fixed_point(
        node, scale, [&](std::uint32_t row) { return view.get_weighted_row(row).hessian; });
  });
  partition_.distribution().all_reduce(hessian_sums);
  std::vector<std::uint8_t> is_below(nodes.size(), true);
  for (std::size_t i = 0; i < hessian_sums.size(); ++i)
    is_below[i / n_channels] &=
        static_cast<double>(hessian_sums[i]) / scale < task.rules.min_hessian;
  return is_below;
}

void NewtonGrower::set_leaf_covers(BinnedTree& tree, const double* weights) const {
  const double scale = weights ? precise_scale().weight : 1;
  const auto get_weight = [&](std::uint32_t row) { return weights[row]; };
  std::vector<std::int64_t> covers;
  for (const NodeId leaf : tree.leaves)
    covers.push_back(weights ? sum_fixed_point(leaf, scale, get_weight) : nodes_[leaf].n_rows);
  if (weights) partition_.distribution().all_reduce(covers);
  for (Node& node : tree.tree.nodes) {
    if (node.is_leaf()) node.cover = static_cast<double>(covers[node.index]) / scale;
  }
}

BinnedTree NewtonGrower::grow(const TreeTask& task, Executor& executor) {
  quantized_.quantize(task.gradients, partition_.distribution(), executor);
  partition_.reset(task.sample_mask, executor);
  search_.start_tree(task, executor);
  GrowthContext context{partition_, search_, *policy_};
  if (params_.growth == Growth::kSymmetric) {
    context.min_samples_leaf = params_.min_samples_leaf;
    if (params_.enforces_min_hessian) {
      context.find_nodes_below_min_hessian = [&](Range nodes) {
        return find_nodes_below_min_hessian(nodes, task, executor);
      };
    }
  }
  grow_tree(nodes_, context, task.key, executor);
  prune_zero_gain_splits(nodes_);
  BinnedTree tree(nodes_);
  if (task.sample_mask) set_leaf_covers(tree, task.gradients.weights);
  return tree;
}

void NewtonGrower::write_leaf_indices(const BinnedTree& tree, std::uint32_t* leaf_indices,
                                      Executor& executor) const {
  parallel_for_contiguous(
      executor, partition_.n_row_blocks(), [&](std::size_t row_block, std::size_t) {
        for (std::uint32_t leaf = 0; leaf < tree.leaves.size(); ++leaf) {
          for (const std::uint32_t sample_index : partition_.get_rows(tree.leaves[leaf], row_block))
            leaf_indices[sample_index] = leaf;
        }
      });
}

}  // namespace hornbeam
