#include "boosting/validation/validation_setup.hpp"

#include "boosting/params/resolve_params.hpp"
#include "boosting/validation/validation_split.hpp"
#include "data/sparse/sparse_rows.hpp"
#include "ensemble/training_setup.hpp"
#include "objective/objective.hpp"

namespace hornbeam {
namespace {

bool may_encode_targets(const TableView& table, const BoostingParams& params) {
  if (params.target_statistics == false) return false;
  bool has_categories = !params.categorical_features.empty();
  for (std::size_t i = 0; !table.is_numeric_matrix() && i < table.n_columns(); ++i)
    has_categories |= table.column(i).is_categorical || table.column(i).kind == ColumnKind::kText;
  return has_categories;
}

/// Detected groups affect only an automatic validation split and target encoding.
bool should_detect_dependence(const LabelledTable& table, const BoostingParams& params,
                              bool is_split_automatic) {
  if (table.groups || table.shard || is_ranking(params.loss)) return false;
  if (params.validation_split == ValidationSplit::kRandom) return false;
  return is_split_automatic || may_encode_targets(table.features, params);
}

Examples make_training_examples(const TrainingData& data, const BoostingParams& params) {
  return make_examples(data.training, make_empty_model(data).class_counts(), "",
                       is_survival(params.loss));
}

}  // namespace

ValidationSetup::ValidationSetup(const TrainingData& user_data, const BoostingParams& params,
                                 bool has_validation_set, Executor& executor)
    : params_(params), has_validation_set_(has_validation_set), data_(user_data) {
  const bool has_split = uses_validation_split(params, has_validation_set);
  require(!has_user_groups() || has_split || is_ranking(params.loss),
          "groups has no effect without a validation split; set early_stopping=True and omit "
          "X_val, or omit groups");
  // Report an invalid parameter before any expensive work. Automatic configurations are checked
  // when the search creates them.
  if (params.n_estimators) resolve_params(params, user_data, has_validation_set);

  const bool is_split_automatic = has_split && !params.validation_split;
  if (should_detect_dependence(user_data.training, params, is_split_automatic)) {
    // The dependence tests assume that the targets and the sparse matrix structure are valid.
    Examples examples = make_training_examples(user_data, params);
    if (user_data.classes.empty()) summarize_target(examples, 0);  // Checks the target range.
    validate_sparse_matrix(user_data.training.features, "X", executor);
    dependence_ = detect_row_dependence(user_data, examples, params, is_split_automatic, executor);
    if (!dependence_.groups.empty()) {
      data_.training.groups = ColumnView::of(dependence_.groups.data());
    } else if (!params.n_estimators) {
      examples_ = std::move(examples);
    }
  }
  if (!params.n_estimators && !examples_) examples_ = make_training_examples(data_, params);
}

ValidationRecord ValidationSetup::make_record() const {
  if (has_validation_set_) return {"given", "X_val was passed to fit"};
  if (params_.validation_split == ValidationSplit::kLast)
    return {"last", "validation_split='last' was specified"};
  if (is_ranking(params_.loss)) return {"groups", "each query is one group"};
  if (has_user_groups()) return {"groups", "groups was passed to fit"};
  if (params_.validation_split) return {"random", "validation_split='random' was specified"};
  if (data_.training.shard) return {"random", "distributed rows are not tested for dependence"};
  if (dependence_.groups.empty()) return {"random", "no dependence between rows was detected"};
  return {dependence_.source == GroupSource::kTimeBlocks ? "blocks" : "groups", dependence_.reason};
}

void ValidationSetup::replace_features(const TrainingData& widened) {
  data_ = widened;
  if (examples_) examples_->table = data_.training;
}

void ValidationSetup::discard_dependence() {
  data_.training.groups.reset();
  examples_.reset();
  dependence_ = {};
}

}  // namespace hornbeam
