// Lets any learner use derived features. Their values are appended to the table as numeric columns,
// the learner trains on that *widened* table, and its model is then converted to one that derives
// those values itself. Feature indices are the same in both models.
#pragma once

#include <deque>

#include "data/feature_columns.hpp"
#include "features/derived/feature_plan.hpp"
#include "features/derived/text_fitting.hpp"
#include "features/derived/text_folds.hpp"
#include "hornbeam/cluster.hpp"
#include "predict/input/derived_feature_reader.hpp"

namespace hornbeam {

struct DerivationJob {
  const TrainingData& data;
  const Examples& examples;  ///< The training rows of `data`.
  const ConditionParams& params;
  DerivedFeaturePlan plan;
  /// For a warm start. Its derived features replace those of `plan`.
  const Model* initial_model = nullptr;
  /// If set, it returns the numbers that text scores estimate in place of the targets of a sample
  /// of the training table, in column-major order.
  std::function<std::vector<double>(const LabelledTable&)> compute_residuals = {};
};

class DerivedTable {
 public:
  /// A collective operation that fits the text features. `job.data` and `executor` must outlive it.
  DerivedTable(const DerivationJob& job, Executor& executor);
  DerivedTable(const DerivedTable&) = delete;

  const DerivedFeatures& features() const { return schema_.derived; }
  /// The widened training data, with out-of-fold text scores.
  const TrainingData& data() const { return data_; }
  /// The result is valid as long as this object.
  LabelledTable widen_validation_table(const LabelledTable& table);

  /// Adapts the parameters that every learner has to the widened table.
  template <class Params>
  Params widen_params(Params params) const {
    check_column_indices("categorical_features", params.categorical_features);
    if (params.monotonic_cst) widen_monotone_signs(*params.monotonic_cst);
    widen_column_count("max_features", params.max_features);
    params.calendar_features = params.text_features = ColumnChoice();
    return params;
  }
  /// Scales `count` so that it selects the same fraction of the columns.
  void widen_column_count(const char* name, std::optional<std::int64_t>& count) const;
  /// Adds each derived column to the sets that contain its source.
  void widen_column_sets(const char* name, std::vector<std::vector<std::int64_t>>& sets) const;

  /// Converts a model of the widened table to a model of the user's table.
  void attach_features(Model& model) const;

 private:
  void fit_texts(const DerivationJob& job);
  void adopt_features(const DerivationJob& job);
  /// `first_row` is the index of the first row of `table` among all rows of this worker.
  void widen_features(const TableView& table, std::size_t first_row, bool is_training,
                      FeatureColumns& features) const;
  LabelledTable widen_table(LabelledTable table, bool is_training);
  void check_column_indices(const char* name, const std::vector<std::int64_t>& columns) const;
  void widen_monotone_signs(std::vector<std::int64_t>& signs) const;

  Executor& executor_;
  /// Of the user's table. A kind is `kEmpty` unless it must be checked here. Only the text columns
  /// that are hidden from the learner have a vocabulary, which is empty.
  Schema schema_;
  std::vector<FittedText> texts_;
  std::vector<TextFolds> text_folds_;
  DerivedFeatures training_features_;  // They differ from `features()` only after a warm start.
  std::deque<FeatureColumns> tables_;
  std::deque<Shard> shards_;
  TrainingData data_;
};

/// The inverse of `DerivedTable::attach_features`.
Model detach_derived_features(Model model);

}  // namespace hornbeam
