#include "boosting/leaves/leaf_fitter.hpp"

#include "tree/driver/monotone_leaves.hpp"
#include "tree/newton_gain.hpp"

namespace hornbeam {
namespace {

struct NodeSums {
  double gradient;
  double hessian;
};

/// Raises the Hessian to `min_hessian`, which a leaf of a symmetric tree or of a supporting model
/// may not reach.
NodeSums dequantize_sums(const FixedPointSums& sums, const QuantizationScale& scale,
                         double min_hessian) {
  return {static_cast<double>(sums.gradient) / scale.gradient,
          std::max(static_cast<double>(sums.hessian) / scale.hessian, min_hessian)};
}

}  // namespace

void LeafFitter::accumulate_sums(const Tree& tree, LeafRows rows, const QuantizationScale* scale,
                                 Executor& executor) {
  const std::size_t n_rows = examples_.size();
  const std::size_t n_leaves = tree.n_leaves();
  sums_.resize(tree.n_outputs);
  scales_.resize(tree.n_outputs);
  for (std::size_t k = 0; k < tree.n_outputs; ++k) {
    const GradientView derivatives =
        rows.state.derivatives.get_view(tree.first_output + k, rows.weights);
    scales_[k] = scale
                     ? *scale
                     : choose_quantization(derivatives, n_rows, 1, examples_.distribution, executor)
                           .precise_scale;
    std::vector<std::vector<FixedPointSums>> sums_by_thread(executor.n_workers());
    parallel_for_blocks(executor, n_rows, kRowsPerPassTask, [&](Range samples, std::size_t worker) {
      sums_by_thread[worker].resize(n_leaves);
      get_kernels<QuantizeKernels>().add_to_leaves(
          derivatives, scales_[k], samples, rows.leaf_indices, sums_by_thread[worker].data());
    });
    sums_[k].assign(n_leaves, {});
    for (const std::vector<FixedPointSums>& partial_sums : sums_by_thread) {
      for (std::size_t leaf = 0; leaf < partial_sums.size(); ++leaf)
        sums_[k][leaf] += partial_sums[leaf];
    }
    examples_.distribution.all_reduce(sums_[k]);
  }
}

void LeafFitter::set_covers_and_gains(Tree& tree) const {
  for (Node& node : tree.nodes) {
    node.gain = 0;
    if (node.is_leaf())
      node.cover = static_cast<double>(sums_[0][node.index].weight) / scales_[0].weight;
  }
  for (std::size_t k = 0; k < tree.n_outputs; ++k) {
    const SplitRules rules = params_.rules[tree.first_output + k];
    const double gain_unit = objective_.outputs[tree.first_output + k].gain_unit();
    std::vector<FixedPointSums> node_sums(tree.nodes.size());
    const auto compute_score = [&](std::size_t node_index) {
      const NodeSums sums = dequantize_sums(node_sums[node_index], scales_[k], rules.min_hessian);
      return compute_leaf_score(sums.gradient, sums.hessian, rules.l1, rules.l2);
    };
    // Children follow their parent, so the reverse order is bottom-up.
    for (std::size_t i = tree.nodes.size(); i-- > 0;) {
      Node& node = tree.nodes[i];
      if (node.is_leaf()) {
        node_sums[i] = sums_[k][node.index];
        continue;
      }
      double children_score = 0;
      for (std::size_t child = node.index; child < node.index + tree.n_children(node); ++child) {
        node_sums[i] += node_sums[child];
        children_score += compute_score(child);
      }
      node.gain += (children_score - compute_score(i)) * gain_unit;
    }
  }
}

/// Groups the residuals by leaf with a parallel counting sort, and applies the loss's estimator to
/// each group. The order within a group depends on the thread count, but the estimate does not.
std::vector<double> LeafFitter::fit_residuals(std::size_t output, std::size_t n_leaves,
                                              LeafRows rows, Executor& executor) {
  const std::size_t n_rows = examples_.size();
  const std::size_t n_tasks = std::min(executor.n_workers(), ceil_divide(n_rows, kRowsPerPassTask));
  const auto is_included = [&](std::size_t i) { return !rows.weights || rows.weights[i] > 0; };
  // By task and leaf: first the number of rows, and then the next position to write.
  std::vector<std::vector<std::uint32_t>> cursors(n_tasks);
  parallel_for(executor, n_tasks, [&](std::size_t task, std::size_t) {
    const Range samples = get_subrange(n_rows, n_tasks, task);
    cursors[task].resize(n_leaves);
    for (std::size_t i = samples.begin; i < samples.end; ++i)
      cursors[task][rows.leaf_indices[i]] += is_included(i);
  });
  std::vector<std::uint32_t> leaf_offsets{0};
  for (std::size_t leaf = 0; leaf < n_leaves; ++leaf) {
    std::uint32_t offset = leaf_offsets.back();
    for (std::vector<std::uint32_t>& task_cursors : cursors)
      offset += std::exchange(task_cursors[leaf], offset);
    leaf_offsets.push_back(offset);
  }

  WeightedValue* residuals = ensure_size(residuals_, n_rows);
  const double* scores = rows.state.scores.output(output);
  parallel_for(executor, n_tasks, [&](std::size_t task, std::size_t) {
    const Range samples = get_subrange(n_rows, n_tasks, task);
    const std::int64_t unit_weight = to_fixed_point_(1);
    double targets[kLossBlockRows];
    for (std::size_t first = samples.begin; first < samples.end; first += kLossBlockRows) {
      const std::size_t end = std::min(samples.end, first + kLossBlockRows);
      examples_.read_targets({first, end}, examples_.n_targets() > 1 ? output : 0, targets);
      for (std::size_t i = first; i < end; ++i) {
        if (!is_included(i)) continue;
        residuals[cursors[task][rows.leaf_indices[i]]++] = {
            targets[i - first] - scores[i],
            rows.weights ? to_fixed_point_(rows.weights[i]) : unit_weight};
      }
    }
  });

  std::vector<double> values(n_leaves);
  const double parameter = objective_.outputs[output].settings.parameter;
  parallel_for(executor, n_leaves, [&](std::size_t leaf, std::size_t) {
    const std::size_t size = leaf_offsets[leaf + 1] - leaf_offsets[leaf];
    if (size > 0)
      values[leaf] =
          objective_.estimate_leaf_value(residuals + leaf_offsets[leaf], size, parameter);
  });
  return values;
}

std::vector<double> LeafFitter::compute_leaf_values(const Tree& tree, LeafRows rows,
                                                    Executor& executor) {
  const std::size_t n_leaves = tree.n_leaves();
  const bool is_newton = !objective_.estimate_leaf_value;
  std::vector<double> leaf_values(n_leaves * tree.n_outputs);
  for (std::size_t k = 0; k < tree.n_outputs; ++k) {
    const std::size_t output = tree.first_output + k;
    const SplitRules rules = params_.rules[output];
    std::vector<double> steps =
        is_newton ? std::vector<double>(n_leaves) : fit_residuals(output, n_leaves, rows, executor);
    for (std::size_t leaf = 0; is_newton && leaf < n_leaves; ++leaf) {
      const NodeSums sums = dequantize_sums(sums_[k][leaf], scales_[k], rules.min_hessian);
      steps[leaf] = std::clamp(compute_newton_step(sums.gradient, sums.hessian, rules.l1, rules.l2),
                               -objective_.max_step, objective_.max_step);
    }
    if (!params_.monotone_signs.empty()) {
      // Adding 1 gives an empty leaf a positive weight.
      std::vector<double> weights;
      for (const FixedPointSums& sums : sums_[k])
        weights.push_back(static_cast<double>(sums.hessian + 1));
      enforce_monotone_constraints(tree, params_.monotone_signs, std::move(weights), steps,
                                   executor);
    }
    const double factor =
        params_.learning_rate * (is_newton ? objective_.outputs[output].step_unit : 1);
    for (std::size_t leaf = 0; leaf < n_leaves; ++leaf)
      leaf_values[leaf * tree.n_outputs + k] = steps[leaf] * factor;
  }
  return leaf_values;
}

}  // namespace hornbeam
