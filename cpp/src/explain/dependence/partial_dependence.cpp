// The two methods of partial dependence: averaging the predictions for the rows of a table, and the
// weighted tree traversal of Friedman (2001), which averages subtrees by their covers.
#include "hornbeam/partial_dependence.hpp"

#include "explain/cover_fractions.hpp"
#include "explain/dependence/grid_features.hpp"
#include "explain/perturbation_evaluator.hpp"
#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// Writes the cover-weighted mean of `tree` to `out`, as points x the tree's outputs.
void average_tree_by_covers(const Tree& tree, const GridFeatures& grid,
                            const CancellationCheck& check_cancelled, double* out) {
  constexpr std::size_t kBlockSize = 64;
  const std::vector<double> fractions = compute_cover_fractions(tree);
  const std::size_t n_nodes = tree.nodes.size(), n_points = grid.n_points();
  // The mean of a node varies with the point only if its subtree has a split on a grid column.
  std::vector<std::uint8_t> is_grid_split(n_nodes);
  std::vector<std::size_t> varying_nodes;     // Children precede their parents.
  std::vector<std::uint32_t> slots(n_nodes);  // 1 + the index in `varying_nodes`, or 0.
  for (std::size_t i = n_nodes; i-- > 0;) {
    const Node& node = tree.nodes[i];
    const GridOverlap overlap = grid.compute_overlap(tree, node);
    require(
        overlap != GridOverlap::kPartial,
        "method='covers' is not supported, because a split reads the grid columns together with "
        "others; use method='rows'");
    is_grid_split[i] = overlap == GridOverlap::kFull;
    bool is_varying = is_grid_split[i];
    for (std::size_t child = 0; child < tree.n_children(node); ++child)
      is_varying |= slots[node.index + child] != 0;
    if (!is_varying) continue;
    varying_nodes.push_back(i);
    slots[i] = static_cast<std::uint32_t>(varying_nodes.size());
  }
  const auto get_averaged_children = [&](std::size_t i) {
    const Node& node = tree.nodes[i];
    return Range{node.index, node.index + (is_grid_split[i] ? 0 : tree.n_children(node))};
  };
  std::vector<double> constant_means(n_nodes);  // They exclude the varying children.
  Buffer<double> varying_means((varying_nodes.size() + 1) * kBlockSize);  // Slots x points.
  std::fill_n(varying_means.data(), kBlockSize, 0);
  const auto get_mean = [&](std::size_t i, std::size_t point) {
    return (slots[i] ? 0 : constant_means[i]) + varying_means[slots[i] * kBlockSize + point];
  };
  for (std::size_t k = 0; k < tree.n_outputs; ++k) {
    for (std::size_t i = n_nodes; i-- > 0;) {
      constant_means[i] = tree.nodes[i].is_leaf() ? tree.get_leaf_values(tree.nodes[i])[k] : 0;
      const Range children = get_averaged_children(i);
      for (std::size_t child = children.begin; child < children.end; ++child)
        constant_means[i] += slots[child] ? 0 : fractions[child] * constant_means[child];
    }
    for (std::size_t first_point = 0; first_point < n_points; first_point += kBlockSize) {
      const std::size_t point_count = std::min(kBlockSize, n_points - first_point);
      check_cancelled();
      for (const std::size_t i : varying_nodes) {
        double* __restrict means = &varying_means[slots[i] * kBlockSize];
        std::fill_n(means, point_count, constant_means[i]);
        for (std::size_t point = 0; is_grid_split[i] && point < point_count; ++point) {
          const Node& child = find_child(tree, tree.nodes[i], grid.get_point(first_point + point));
          means[point] = get_mean(&child - tree.nodes.data(), point);
        }
        const Range children = get_averaged_children(i);
        for (std::size_t child = children.begin; child < children.end; ++child) {
          if (!slots[child]) continue;
          const double fraction = fractions[child];
          const double* child_means = &varying_means[slots[child] * kBlockSize];
          for (std::size_t point = 0; point < point_count; ++point)
            means[point] += fraction * child_means[point];
        }
      }
      for (std::size_t point = 0; point < point_count; ++point)
        out[(first_point + point) * tree.n_outputs + k] = get_mean(0, point);
    }
  }
}

}  // namespace

std::vector<double> compute_partial_dependence(const Model& model, const DependenceJob& job,
                                               double* curves, Executor& executor) {
  const std::size_t n_points = count_grid_points(model.schema, job.grid);
  require(job.output != Output::kClass,
          "partial dependence does not support Output::kClass; use kResponse or kRaw");
  require(!curves || !job.weights,
          "sample_weight applies only to the mean, and cannot be combined with per_row=True");
  ColumnGroups groups(1);
  for (const GridAxis& axis : job.grid) groups[0].push_back(axis.column);
  const PerturbationEvaluator evaluator(model, groups, n_points);
  const TableView no_targets(job.table.n_rows(), 0, {}, 0);
  const Examples examples =
      evaluator.prepare_examples({job.table, no_targets, job.weights, job.offsets}, executor);
  const GridFeatures grid(model, evaluator.reader(), job.grid, n_points, executor);
  const Predictor& predictor = evaluator.predictor();
  const std::size_t width = predictor.width(job.output);

  const auto select_point = [](std::size_t point, Range samples, std::uint32_t* rows) {
    std::fill_n(rows, samples.size(), point);
  };
  const auto store_predictions = [&](std::size_t group, std::size_t point, Range samples,
                                     const double* raw_scores, double* totals) {
    if (group != 0) return;  // The unperturbed scores are not needed.
    std::vector<double> values(samples.size() * width);
    predictor.convert_raw_scores(raw_scores, samples.size(), job.output, values.data());
    for (std::size_t k = 0; k < width; ++k) {
      totals[point * width + k] = sum_unrolled<double>(samples.size(), [&](std::size_t i) {
        return examples.weight(samples.begin + i) * values[i * width + k];
      });
    }
    for (std::size_t i = 0; curves && i < samples.size(); ++i) {
      std::copy_n(&values[i * width], width,
                  curves + ((samples.begin + i) * n_points + point) * width);
    }
  };
  PerturbationEvaluator::Job perturbation{examples, grid.table(), select_point, store_predictions,
                                          n_points * width};
  perturbation.is_unchanged.resize(model.trees.size());
  parallel_for(executor, model.trees.size(), [&](std::size_t i, std::size_t worker) {
    perturbation.is_unchanged[i] =
        grid.find_unchanged_points(model.trees[i], [&] { executor.check_cancelled(worker); });
  });
  std::vector<double> means = evaluator.run_job(perturbation, executor);
  const double total_weight = compute_mean_weight(examples) * static_cast<double>(examples.size());
  for (double& mean : means) mean /= total_weight;
  return means;
}

std::vector<double> compute_recursive_partial_dependence(const Model& model, const Grid& grid,
                                                         Executor& executor) {
  // Trees run in batches of bounded memory, and are summed in order for any thread count.
  constexpr std::size_t kMaxBatchValues = 4 << 20;
  require(model.aggregation != Aggregation::kWeightedMedian,
          "method='covers' is not supported for a weighted median of trees; use method='rows'");
  const std::size_t n_points = count_grid_points(model.schema, grid), n_trees = model.trees.size();
  const std::size_t n_outputs = model.n_outputs(), size = n_points * n_outputs;
  const FeatureReader reader(model);
  const GridFeatures features(model, reader, grid, n_points, executor);
  std::vector<double> sums(size);
  for (std::size_t i = 0; i < size; ++i) sums[i] = model.base_scores[i % n_outputs];
  const std::size_t batch_size =
      std::min(n_trees, std::max(executor.n_workers(), kMaxBatchValues / size));
  Buffer<double> tree_means(batch_size * size);
  for (std::size_t first_tree = 0; first_tree < n_trees; first_tree += batch_size) {
    const std::size_t tree_count = std::min(batch_size, n_trees - first_tree);
    parallel_for(executor, tree_count, [&](std::size_t i, std::size_t worker) {
      average_tree_by_covers(
          model.trees[first_tree + i], features, [&] { executor.check_cancelled(worker); },
          &tree_means[i * size]);
    });
    for (std::size_t i = 0; i < tree_count; ++i) {
      const Tree& tree = model.trees[first_tree + i];
      const double* values = &tree_means[i * size];
      for (std::size_t point = 0; point < n_points; ++point) {
        for (std::size_t k = 0; k < tree.n_outputs; ++k)
          sums[point * n_outputs + tree.first_output + k] += *values++;
      }
    }
  }
  if (model.aggregation == Aggregation::kMean) {
    for (double& sum : sums) sum /= static_cast<double>(n_trees);
  }
  return sums;
}

}  // namespace hornbeam
