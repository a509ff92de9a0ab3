// Computes raw scores for rows in which a group of columns is replaced by other values. Permutation
// importance and partial dependence both need this for many groups or replacements.
//
// group    A set of columns that are replaced together.
// variant  One replacement for every row: a permutation, or a grid point.
// sample   A row of positive weight. Samples are numbered consecutively.
//
// The leaf of a row can change only at a split on its path that reads the group. The incremental
// method therefore traverses each tree once, and then resumes from such splits, so that its cost
// hardly grows with the number of groups. For few columns and small trees it is faster to predict
// every variant from scratch, and the evaluator selects that method instead.
#pragma once

#include <functional>
#include <optional>

#include "data/examples.hpp"
#include "explain/feature_arrays.hpp"
#include "explain/feature_sources.hpp"
#include "hornbeam/predictor.hpp"
#include "predict/input/shared_projections.hpp"
#include "predict/output/weighted_median.hpp"

namespace hornbeam {

using ColumnGroups = std::vector<std::vector<std::uint32_t>>;

class PerturbationEvaluator {
 public:
  /// `model` must outlive this object.
  PerturbationEvaluator(const Model& model, const ColumnGroups& groups, std::size_t n_variants);

  const FeatureReader& reader() const { return reader_; }
  const Predictor& predictor() const { return predictor_; }

  /// Validates `table` for the model, and returns its rows of positive weight.
  Examples prepare_examples(const LabelledTable& table, Executor& executor) const;

  /// Writes the row of `Job::replacements` that each of the `samples` takes in `variant`.
  using SelectRows = std::function<void(std::size_t variant, Range samples, std::uint32_t* rows)>;
  /// Receives `raw_scores` as samples x outputs, and may add to the `totals` of its block of
  /// samples. For the unperturbed scores, `group` is the group count and `variant` is 0.
  using ConsumeScores = std::function<void(std::size_t group, std::size_t variant, Range samples,
                                           const double* raw_scores, double* totals)>;

  struct Job {
    const Examples& examples;
    TableView replacements;  ///< Must have been validated.
    SelectRows select_rows;
    ConsumeScores consume_scores;
    std::size_t n_totals = 0;
    /// Optional, indexed by tree and variant. True if the tree is known to select the same leaves
    /// as in the previous variant.
    std::vector<std::vector<bool>> is_unchanged = {};
  };
  /// Returns the totals summed over the blocks. The result does not depend on the thread count.
  std::vector<double> run_job(const Job& job, Executor& executor) const;

 private:
  class IncrementalWorker;
  class FullPredictionWorker;

  /// A feature that changes when a group is replaced.
  struct FeatureChange {
    static constexpr std::uint32_t kRecomputed = UINT32_MAX;

    std::uint32_t feature;
    /// The index in `replaced_features_`, or kRecomputed for a feature of several columns.
    std::uint32_t replacement_index;
  };

  template <class Worker>
  std::vector<double> run_workers(const Job& job, Executor& executor) const;
  void find_feature_changes();
  bool is_full_prediction_faster(const Job& job) const;
  std::size_t choose_block_size(std::size_t n_samples) const;

  const Model& model_;
  const ColumnGroups groups_;
  const Predictor predictor_;
  const FeatureReader reader_;
  const FeatureSources sources_;
  const std::vector<std::uint32_t> used_features_;
  const std::size_t n_model_features_, n_variants_;
  /// Shared projections are treated as further features, numbered from `n_model_features_` on.
  SharedProjections shared_;
  TreeSpan trees_;
  std::optional<WeightedMedian> median_;
  /// The number of sums per row: one per output or, for a weighted median, one per tree.
  std::size_t n_sums_;
  /// The features read from the replacement rows: columns, and features of a single column.
  std::vector<std::uint32_t> replaced_features_;
  std::vector<std::vector<FeatureChange>> changes_;  ///< For each group, in feature order.
  std::size_t n_recomputed_ = 0;                     ///< The number of kRecomputed changes.
  /// The groups that change feature f are `feature_groups_[feature_group_offsets_[f]]` onward. If
  /// there are none, the list holds the group count, which avoids an unpredictable branch.
  std::vector<std::uint32_t> feature_groups_, feature_group_offsets_;
};

void validate_column_index(const Schema& schema, std::size_t column);

}  // namespace hornbeam
