#include "ensemble/cart_input.hpp"

#include "ensemble/training_setup.hpp"

namespace hornbeam {

CartInput::CartInput(const TrainingData& data, const CartParams& params, Executor& executor,
                     const std::optional<ColumnView>& groups, const Model* initial_model)
    : data_(data), initial_model_(initial_model) {
  const bool has_initial_features = initial_model && !initial_model->schema.derived.empty();
  if (!has_initial_features && !may_derive_features(data.training, params)) return;
  LabelledTable grouped_table = data.training;
  grouped_table.groups = groups;
  const Examples examples = make_examples(grouped_table, make_empty_model(data).class_counts(), "");
  DerivedFeaturePlan plan = plan_derived_features(data, examples, params, {params.monotonic_cst});
  data_ =
      table_
          .emplace(DerivationJob{data, examples, params, std::move(plan), initial_model}, executor)
          .data();
  if (has_initial_features) detached_model_ = detach_derived_features(*initial_model);
}

}  // namespace hornbeam
