#include "boosting/core/booster.hpp"

#include "ensemble/training_setup.hpp"
#include "tree/partition/leaf_locator.hpp"

namespace hornbeam {
namespace {

/// Up to this many table elements, each thread grows its own trees. That avoids synchronization,
/// but needs a workspace for each thread.
constexpr std::size_t kMaxElementsForParallelTrees = 1 << 24;

/// The random streams of one round. Their order affects trained models.
enum RoundDraw : std::uint64_t { kRows, kNodes, kChannels };

}  // namespace

Booster::Workspace::Workspace(const Booster& booster, std::size_t n_workers)
    : grower(booster.task_.table(), *booster.task_.prepared->sparse_bin_index, booster.params_.tree,
             n_workers),
      sketcher(booster.examples_.size(), booster.params_.tree.n_channels, booster.task_.objective,
               !booster.params_.leaves.monotone_signs.empty()),
      sampler(booster.examples_.size(), booster.examples_.distribution,
              *booster.task_.params.subsample),
      fitter(booster.examples_, booster.task_.objective, booster.params_.leaves),
      leaf_indices(booster.examples_.size()) {}

Booster::Booster(const BoostingTask& task, BoosterParams params)
    : task_(task),
      examples_(task.training),
      params_(std::move(params)),
      gradient_function_(task.objective.make_gradient_function(examples_)),
      state_(examples_, task.objective, task.model.base_scores) {
  if (*task.params.ordered)
    ordered_.emplace(examples_, task.objective, task.model.base_scores, params_.key[kRowOrder]);
}

/// Calls `process_tree(tree_index, workspace, executor)` for each tree of a round.
template <class ProcessTree>
void Booster::for_each_tree(Executor& executor, const ProcessTree& process_tree) {
  workspaces_.resize(std::max(workspaces_.size(), executor.n_workers() + 1));
  const auto process_in_workspace = [&](std::size_t tree_index, std::size_t worker,
                                        Executor& tree_executor) {
    if (!workspaces_[worker])
      workspaces_[worker] = std::make_unique<Workspace>(*this, tree_executor.n_workers());
    process_tree(tree_index, *workspaces_[worker], tree_executor);
  };
  const BinnedTable& table = task_.table();
  const std::size_t n_trees = task_.model.trees_per_round;
  const std::size_t n_elements =
      table.n_rows() * table.splittable_columns().size() + table.sparse().n_entries();
  if (!table.distribution().is_distributed() && n_elements <= kMaxElementsForParallelTrees)
    return train_trees_in_parallel(n_trees, executor, process_in_workspace);
  for (std::size_t tree_index = 0; tree_index < n_trees; ++tree_index)
    process_in_workspace(tree_index, executor.n_workers(), executor);
}

std::vector<BinnedTree> Booster::grow_round(std::size_t round, Executor& executor) {
  state_.compute_derivatives(gradient_function_, executor);
  const Derivatives& derivatives =
      ordered_ ? ordered_->compute_derivatives(gradient_function_, executor) : state_.derivatives;
  std::vector<BinnedTree> trees(task_.model.trees_per_round);
  for_each_tree(executor, [&](std::size_t index, Workspace& workspace, Executor& tree_executor) {
    trees[index] =
        grow_tree(index, derivatives, params_.key[kRounds][round], workspace, tree_executor);
    add_to_scores(trees[index].tree, workspace, tree_executor);
  });
  return trees;
}

void Booster::replay_round(const Tree* trees, const TableView& features, Executor& executor) {
  if (ordered_) ordered_->compute_derivatives(gradient_function_, executor);
  for_each_tree(executor, [&](std::size_t index, Workspace& workspace, Executor& tree_executor) {
    locate_leaves(trees[index], features, examples_.rows, workspace.leaf_indices.data(),
                  tree_executor);
    add_to_scores(trees[index], workspace, tree_executor);
  });
}

BinnedTree Booster::grow_tree(std::size_t tree_index, const Derivatives& derivatives, RandomKey key,
                              Workspace& workspace, Executor& executor) {
  auto& [grower, sketcher, sampler, fitter, leaf_indices] = workspace;
  const bool has_vector_leaves = *task_.params.vector_leaves;
  const std::size_t reference_output =
      has_vector_leaves ? find_reference_output(task_.objective) : tree_index;
  LeafRows rows{state_, examples_.weights_or_null(), leaf_indices.data()};
  TreeTask tree_task{derivatives.get_view(tree_index, rows.weights), nullptr,
                     params_.leaves.rules[reference_output], params_.min_gains[reference_output],
                     key[kNodes][tree_index]};
  if (has_vector_leaves)
    tree_task.gradients = sketcher.sketch_gradients(tree_task.gradients, key[kChannels], executor);
  if (*task_.params.subsample < 1) {
    // All trees of a round sample their rows with the same random numbers.
    if (task_.params.sampling == Sampling::kUniform) {
      rows.weights = sampler.sample_uniformly(rows.weights, key[kRows], executor);
    } else {
      tree_task.gradients = sampler.sample_by_gradient(tree_task.gradients, params_.tree.n_channels,
                                                       key[kRows], executor);
    }
    tree_task.sample_mask = sampler.is_sampled();
  }

  BinnedTree binned_tree = grower.grow(tree_task, executor);
  Tree& tree = binned_tree.tree;
  tree.first_output = static_cast<std::uint32_t>(tree_index);
  if (has_vector_leaves) tree.n_outputs = static_cast<std::uint32_t>(task_.model.n_outputs());
  if (tree_task.sample_mask) {
    // The grower's partition holds only the sampled rows.
    binned_tree.set_default_missing_directions(task_.table());
    locate_leaves(binned_tree, examples_, task_.table().columns(), leaf_indices.data(), executor);
  } else {
    grower.write_leaf_indices(binned_tree, leaf_indices.data(), executor);
  }

  // The grower's fixed-point scale can be reused if the leaves are fitted to the same gradients.
  const bool can_reuse_scale =
      tree.n_outputs == 1 &&
      tree_task.gradients.gradients == state_.derivatives.get_view(tree_index, nullptr).gradients;
  fitter.accumulate_sums(tree, rows, can_reuse_scale ? &grower.precise_scale() : nullptr, executor);
  fitter.set_covers_and_gains(tree);
  binned_tree.propagate_covers();
  tree.leaf_values = fitter.compute_leaf_values(tree, rows, executor);
  return binned_tree;
}

void Booster::add_to_scores(const Tree& tree, Workspace& workspace, Executor& executor) {
  state_.scores.add_tree(tree, tree.leaf_values.data(), workspace.leaf_indices.data(), executor);
  if (ordered_) ordered_->add_tree(tree, workspace.leaf_indices.data(), workspace.fitter, executor);
}

}  // namespace hornbeam
