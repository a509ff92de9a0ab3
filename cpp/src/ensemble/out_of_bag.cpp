#include "ensemble/out_of_bag.hpp"

#include <cmath>

#include "model/calendar.hpp"
#include "predict/leaf_finder.hpp"

namespace hornbeam {
namespace {

/// Trees are evaluated in batches, so that memory use does not grow with the number of trees.
constexpr std::size_t kBatchTreesPerWorker = 4;

/// The rows that are not in one tree's bag.
struct OutOfBagRows {
  std::vector<std::uint32_t> sample_indices, row_indices;
  double total_weight = 0;

  OutOfBagRows(const Examples& examples, const Bagging& bagging, std::size_t tree_index) {
    // The bag's counts are overwritten in place with the indices at which they are 0.
    bagging.draw_bag(tree_index, sample_indices);
    std::size_t row_count = 0;
    for (std::uint32_t i = 0; i < sample_indices.size(); ++i) {
      const bool is_out_of_bag = sample_indices[i] == 0;
      sample_indices[row_count] = i;
      row_count += is_out_of_bag;
    }
    sample_indices.resize(row_count);
    for (const std::uint32_t sample_index : sample_indices) {
      row_indices.push_back(examples.rows[sample_index]);
      total_weight += examples.weight(sample_index);
    }
  }
};

/// Whether the class with the highest score differs from the label, for any target.
bool is_misclassified(const double* scores, const std::vector<std::size_t>& class_counts,
                      const Examples& examples, std::size_t sample_index) {
  bool has_error = false;
  for (std::size_t target = 0; target < class_counts.size(); scores += class_counts[target++]) {
    const auto predicted = std::max_element(scores, scores + class_counts[target]) - scores;
    has_error |= static_cast<double>(predicted) != examples.target(sample_index, target);
  }
  return has_error;
}

/// Half the squared distance between the probabilities and the row's class, averaged over the
/// targets. Unlike the error rate, it responds to the probability of a class that is never
/// predicted.
double compute_brier_score(const double* probabilities,
                           const std::vector<std::size_t>& class_counts, const Examples& examples,
                           std::size_t sample_index) {
  double total = 0;
  for (std::size_t target = 0; target < class_counts.size();
       probabilities += class_counts[target++]) {
    const auto label = static_cast<std::size_t>(examples.target(sample_index, target));
    for (std::size_t i = 0; i < class_counts[target]; ++i) {
      const double residual = probabilities[i] - (i == label);
      total += residual * residual;
    }
  }
  return total / static_cast<double>(2 * class_counts.size());
}

/// Sums over the rows that have a prediction so far, for one regression target or for all classes.
struct ScoreSums {
  double n_rows = 0;
  double error = 0;
  double deviation = 0;  // Of the targets from their mean over all rows.
  double squared_deviation = 0;

  void operator+=(const ScoreSums& other) {
    n_rows += other.n_rows;
    error += other.error;
    deviation += other.deviation;
    squared_deviation += other.squared_deviation;
  }

  double compute_accuracy() const { return 1 - error / n_rows; }
  double compute_r_squared() const {
    const double total_variation = squared_deviation - deviation * deviation / n_rows;
    return n_rows < 2 ? NAN : total_variation > 0 ? 1 - error / total_variation : error == 0;
  }
};

/// Each row's mean prediction over the trees so far whose bags exclude it.
class RunningMeans {
 public:
  RunningMeans(const Model& model, const Examples& examples)
      : examples_(examples),
        class_counts_(model.class_counts()),
        n_outputs_(model.n_outputs()),
        sums_(examples.size() * n_outputs_),
        counts_(examples.size()),
        errors_(examples.size() * n_scores()) {
    for (std::size_t i = 0; is_regression() && i < n_outputs_; ++i)
      target_means_.push_back(summarize_target(examples, 0, i).means[0]);
  }

  bool is_regression() const { return class_counts_.empty(); }
  std::size_t n_scores() const { return is_regression() ? n_outputs_ : 1; }

  /// Adds one tree's `values` for a row, and updates the `n_scores()` elements of `totals`.
  void add_prediction(std::size_t sample_index, const double* values, ScoreSums* totals) {
    double* sums = &sums_[sample_index * n_outputs_];
    for (std::size_t i = 0; i < n_outputs_; ++i) sums[i] += values[i];
    const double count = ++counts_[sample_index];
    for (std::size_t i = 0; i < n_scores(); ++i) {
      const double residual = is_regression()
                                  ? sums[i] / count - examples_.target(sample_index, i)
                                  : is_misclassified(sums, class_counts_, examples_, sample_index);
      const double error = residual * residual;
      totals[i].error += error - std::exchange(errors_[sample_index * n_scores() + i], error);
      if (count > 1) continue;
      const double deviation =
          is_regression() ? examples_.target(sample_index, i) - target_means_[i] : 0;
      totals[i] += {1, 0, deviation, deviation * deviation};
    }
  }

  std::vector<double> compute_predictions() const {
    std::vector<double> means(examples_.table.features.n_rows() * n_outputs_, NAN);
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      for (std::size_t j = 0; counts_[i] > 0 && j < n_outputs_; ++j)
        means[examples_.rows[i] * n_outputs_ + j] = sums_[i * n_outputs_ + j] / counts_[i];
    }
    return means;
  }

 private:
  const Examples& examples_;
  std::vector<std::size_t> class_counts_;
  std::size_t n_outputs_;
  std::vector<double> target_means_, sums_;
  std::vector<std::uint32_t> counts_;
  std::vector<double> errors_;
};

/// Maps the features of a widened table to the user's columns.
struct ColumnSources {
  std::size_t n_columns;
  std::vector<std::vector<std::uint32_t>> by_derived_feature;

  template <class Visit>
  void for_each_split_column(const Tree& tree, const Node& node, const Visit& visit) const {
    for_each_split_feature(tree, node, [&](std::uint32_t feature) {
      if (feature < n_columns) return visit(feature);
      for (const std::uint32_t column : by_derived_feature[feature - n_columns]) visit(column);
    });
  }
};

/// A view of `original` whose value in `permuted_column` comes from `replacement`.
template <class Row>
struct PermutedRow {
  const Row& original;
  const Row& replacement;
  std::size_t permuted_column;
  const ColumnSources& sources;

  const Row& get_source(std::size_t column) const {
    return column == permuted_column ? replacement : original;
  }
  double value(std::size_t feature) const {
    if (feature < sources.n_columns) return get_source(feature).value(feature);
    const std::vector<std::uint32_t>& columns =
        sources.by_derived_feature[feature - sources.n_columns];
    if (columns.size() == 1) return get_source(columns[0]).value(feature);
    return compute_time_difference(get_source(columns[0]).value(columns[0]),
                                   get_source(columns[1]).value(columns[1]));
  }
  std::uint32_t category(std::size_t column) const { return get_source(column).category(column); }
};

/// Adds to `increases`, by column, the increase in one tree's mean loss when that column is
/// permuted. Only a column on a row's path can change its leaf, and only from the first node that
/// reads it.
template <class GetRow, class ComputeLoss>
void add_loss_increases(const Tree& tree, const OutOfBagRows& rows, const GetRow& get_row,
                        const ColumnSources& sources, const ComputeLoss& compute_loss,
                        RandomKey key, const CancellationCheck& check_cancelled,
                        std::vector<double>& increases) {
  const std::size_t n_rows = rows.row_indices.size();
  const std::vector<std::uint32_t> order = make_random_permutation(n_rows, key[0]);
  std::vector<std::uint32_t> last_row_by_column(increases.size(), UINT32_MAX);
  for (std::uint32_t i = 0; i < n_rows; ++i) {
    if (i % 256 == 0) check_cancelled();
    const auto row = get_row(rows.row_indices[order[i]]);
    const std::uint32_t sample_index = rows.sample_indices[order[i]];
    const double baseline_loss =
        compute_loss(tree.get_leaf_values(find_leaf_below(tree, tree.nodes[0], row)), sample_index);
    for (const Node* node = &tree.nodes[0]; !node->is_leaf();) {
      const Node& child = find_child(tree, *node, row);
      sources.for_each_split_column(tree, *node, [&](std::uint32_t column) {
        if (std::exchange(last_row_by_column[column], i) == i) return;
        // Each column's permutation is a random nonzero rotation of `order`.
        const std::size_t rotation = 1 + key[1][column].draw_below(n_rows - 1);
        const auto replacement = get_row(rows.row_indices[order[(i + rotation) % n_rows]]);
        // In a sparse column, the values are nearly always equal.
        if (sources.by_derived_feature.empty() && replacement.value(column) == row.value(column))
          return;
        const Node& leaf = find_leaf_below(
            tree, *node, PermutedRow<decltype(row)>{row, replacement, column, sources});
        increases[column] +=
            (compute_loss(tree.get_leaf_values(leaf), sample_index) - baseline_loss) /
            rows.total_weight;
      });
      node = &child;
    }
  }
}

}  // namespace

void score_out_of_bag(Forest& forest, const Examples& examples, const Bagging& bagging,
                      Executor& executor) {
  // This fixes the order of summation, so it changes the last bits of the stored score.
  constexpr std::size_t kSummationRows = 4096;
  constexpr std::uint32_t kInBag = UINT32_MAX;
  const std::vector<Tree>& trees = forest.model.trees;
  const FeatureTable features(examples.table.features);
  RunningMeans means(forest.model, examples);
  const std::size_t n_rows = examples.size();
  const std::size_t n_scores = means.n_scores();
  const std::size_t batch_size =
      std::min(trees.size(), kBatchTreesPerWorker * executor.n_workers());
  // By tree of the batch, then by sample: a row of the tree's `leaf_values`, or `kInBag`.
  Buffer<std::uint32_t> value_rows(batch_size * n_rows);
  // By block of rows, then by tree of the batch, then by score: the sums after that tree.
  std::vector<std::vector<ScoreSums>> histories(ceil_divide(n_rows, kSummationRows),
                                                std::vector<ScoreSums>(n_scores));

  for (std::size_t first_tree = 0; first_tree < trees.size(); first_tree += batch_size) {
    const std::size_t n_trees = std::min(batch_size, trees.size() - first_tree);
    parallel_for(executor, n_trees, [&](std::size_t i, std::size_t) {
      const OutOfBagRows rows(examples, bagging, first_tree + i);
      std::fill_n(&value_rows[i * n_rows], n_rows, kInBag);
      for_each_leaf(trees[first_tree + i], features, rows.row_indices.data(),
                    {0, rows.row_indices.size()}, [&](std::size_t index, const Node& leaf) {
                      value_rows[i * n_rows + rows.sample_indices[index]] = leaf.operand;
                    });
    });
    parallel_for_blocks(executor, n_rows, kSummationRows, [&](Range block, std::size_t) {
      std::vector<ScoreSums>& history = histories[block.begin / kSummationRows];
      std::vector<ScoreSums> totals(history.end() - static_cast<std::ptrdiff_t>(n_scores),
                                    history.end());
      history.clear();
      for (std::size_t i = 0; i < n_trees; ++i) {
        const Tree& tree = trees[first_tree + i];
        for (std::size_t sample_index = block.begin; sample_index < block.end; ++sample_index) {
          const std::size_t value_row = value_rows[i * n_rows + sample_index];
          if (value_row == kInBag) continue;
          means.add_prediction(sample_index, &tree.leaf_values[value_row * tree.n_outputs],
                               totals.data());
        }
        history.insert(history.end(), totals.begin(), totals.end());
      }
    });
    for (std::size_t i = 0; i < n_trees; ++i) {
      double score = 0;
      for (std::size_t j = 0; j < n_scores; ++j) {
        ScoreSums total;
        for (const std::vector<ScoreSums>& history : histories) total += history[i * n_scores + j];
        score += means.is_regression() ? total.compute_r_squared() : total.compute_accuracy();
      }
      forest.out_of_bag.scores.push_back(score / static_cast<double>(n_scores));
    }
  }
  forest.out_of_bag.predictions = means.compute_predictions();
}

void compute_out_of_bag_importances(Forest& forest, const Examples& examples,
                                    const Bagging& bagging, const DerivedFeatures& derived,
                                    Executor& executor) {
  const Model& model = forest.model;
  const FeatureTable features(examples.table.features);
  const std::vector<std::size_t> class_counts = model.class_counts();
  const auto compute_loss = [&](const double* values, std::size_t sample_index) -> double {
    const double weight = examples.weight(sample_index);
    if (!class_counts.empty())
      return weight * compute_brier_score(values, class_counts, examples, sample_index);
    double total = 0;
    for (std::size_t i = 0; i < model.n_outputs(); ++i) {
      const double residual = values[i] - examples.target(sample_index, i);
      total += residual * residual;
    }
    return weight * total / static_cast<double>(model.n_outputs());
  };

  // Welford's algorithm, in the order of the trees.
  const std::size_t n_columns = model.schema.n_columns - derived.n_features();
  const ColumnSources sources{n_columns, derived.list_source_columns()};
  std::vector<double> means(n_columns), squared_deviations(n_columns);
  double n_evaluated_trees = 0;
  const std::size_t batch_size = kBatchTreesPerWorker * executor.n_workers();
  for (std::size_t first_tree = 0; first_tree < model.trees.size(); first_tree += batch_size) {
    std::vector<std::vector<double>> increases(
        std::min(batch_size, model.trees.size() - first_tree));
    parallel_for(executor, increases.size(), [&](std::size_t i, std::size_t worker_index) {
      const OutOfBagRows rows(examples, bagging, first_tree + i);
      if (rows.row_indices.size() < 2) return;
      increases[i].resize(n_columns);
      const auto check_cancelled = [&] { executor.check_cancelled(worker_index); };
      features.visit_rows([&](const auto& get_row) {
        add_loss_increases(model.trees[first_tree + i], rows, get_row, sources, compute_loss,
                           bagging.get_permutation_key(first_tree + i), check_cancelled,
                           increases[i]);
      });
    });
    for (const std::vector<double>& tree_increases : increases) {
      n_evaluated_trees += !tree_increases.empty();
      for (std::size_t column = 0; column < tree_increases.size(); ++column) {
        const double deviation = tree_increases[column] - means[column];
        means[column] += deviation / n_evaluated_trees;
        squared_deviations[column] += deviation * (tree_increases[column] - means[column]);
      }
    }
  }
  if (n_evaluated_trees == 0) means.assign(n_columns, NAN);
  forest.out_of_bag.importances = std::move(means);
  for (const double sum : squared_deviations)
    forest.out_of_bag.importance_stds.push_back(std::sqrt(sum / n_evaluated_trees));
}

}  // namespace hornbeam
