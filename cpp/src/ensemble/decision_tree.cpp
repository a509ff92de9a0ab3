#include "hornbeam/decision_tree.hpp"

#include <algorithm>
#include <queue>

#include "ensemble/cart_input.hpp"
#include "ensemble/cart_task.hpp"
#include "features/projection/feature_moments.hpp"

namespace hornbeam {
namespace {

/// Splits that are pruned together, at the alpha where their gain equals the cost of their leaves.
struct PruningStep {
  double gain = 0;
  double n_removed_leaves = 0;

  double alpha() const { return gain / n_removed_leaves; }
  bool operator<(const PruningStep& other) const { return alpha() < other.alpha(); }
};

/// Weakest-link pruning. A split is pruned together with all steps below it whose alpha is at least
/// its own. The steps are merged bottom-up, the smaller heap into the larger, which takes
/// O(n log^2 n) time for n nodes. `root_impurity` is multiplied by the root's weight.
PruningPath compute_pruning_path(const Tree& tree, double root_impurity) {
  std::vector<std::priority_queue<PruningStep>> heaps(tree.nodes.size());
  for (std::size_t i = tree.nodes.size(); i-- > 0;) {
    const Node& node = tree.nodes[i];
    if (node.is_leaf()) continue;
    const std::size_t n_children = tree.n_children(node);
    std::priority_queue<PruningStep>& heap = heaps[i];
    for (std::size_t child = node.index; child < node.index + n_children; ++child) {
      std::priority_queue<PruningStep> smaller = std::move(heaps[child]);
      if (smaller.size() > heap.size()) smaller.swap(heap);
      for (; !smaller.empty(); smaller.pop()) heap.push(smaller.top());
    }
    PruningStep step{node.gain, static_cast<double>(n_children - 1)};
    for (; !heap.empty() && !(heap.top() < step); heap.pop())
      step = {step.gain + heap.top().gain, step.n_removed_leaves + heap.top().n_removed_leaves};
    heap.push(step);
  }

  const double weight = tree.nodes[0].cover;
  PruningPath path{{}, {root_impurity / weight}};
  for (std::priority_queue<PruningStep>& steps = heaps[0]; !steps.empty(); steps.pop()) {
    path.alphas.push_back(steps.top().alpha() / weight);
    path.impurities.push_back(std::max(path.impurities.back() - steps.top().gain / weight, 0.0));
  }
  path.alphas.push_back(0);
  std::reverse(path.alphas.begin(), path.alphas.end());
  std::reverse(path.impurities.begin(), path.impurities.end());
  return path;
}

/// Also sets `*root_impurity`, unless it is null.
Model train_single_tree(const TrainingData& data, const CartParams& params, Executor& executor,
                        double* root_impurity) {
  const CartInput input(data, params, executor);
  CartTask task(input.data(), input.adapt_params(params), {}, executor);
  task.grower_params.splitter.should_penalize_categories = false;
  CartWorkspace workspace(task, executor.n_workers());
  task.model.trees.push_back(
      workspace.grow_tree(RandomKey(params.random_state)[kRounds], executor));
  if (root_impurity) *root_impurity = workspace.compute_root_impurity();
  compute_feature_moments(task.examples, task.model);
  input.attach_features(task.model);
  return std::move(task.model);
}

}  // namespace

Model train_decision_tree(const TrainingData& data, const CartParams& params, Executor& executor) {
  return train_single_tree(data, params, executor, nullptr);
}

PruningPath cost_complexity_pruning_path(const TrainingData& data, CartParams params,
                                         Executor& executor) {
  params.ccp_alpha = 0;
  double root_impurity = 0;
  const Model model = train_single_tree(data, params, executor, &root_impurity);
  return compute_pruning_path(model.trees[0], root_impurity);
}

}  // namespace hornbeam
