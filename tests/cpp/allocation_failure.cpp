// Injects a failure into one allocation at a time, on any thread. The operation must either throw
// `bad_alloc` or return the expected result, and later operations must be unaffected.
#include <atomic>
#include <iostream>
#include <new>

#include "allocation_hooks.hpp"
#include "hornbeam/adaboost.hpp"
#include "hornbeam/boosting.hpp"
#include "hornbeam/forest.hpp"
#include "hornbeam/partial_dependence.hpp"
#include "hornbeam/shap.hpp"
#include "hornbeam/threads.hpp"
#include "synthetic_table.hpp"
#include "util/check.hpp"

using namespace hornbeam;

namespace {

/// Each allocation decrements this, and fails if the value was 1.
std::atomic<std::int64_t> allocations_until_failure{0};

/// Fails each of the first 50 allocations of `operation`, and later ones at growing intervals.
/// Returns the result of `operation` without a failure.
template <class Operation>
auto check_operation(const char* name, const Operation& operation) {
  const auto run_in_parallel = [&] {
    std::optional<decltype(operation(std::declval<Executor&>()))> result;
    with_threads(2, [&](Executor& executor) { result = operation(executor); });
    return *result;
  };
  const auto expected = run_in_parallel();
  std::size_t n_failures = 0;
  for (std::int64_t allocation_index = 1, remaining = 0; remaining <= 0;
       allocation_index += 1 + allocation_index / 50) {
    std::optional<decltype(run_in_parallel())> result;
    allocations_until_failure = allocation_index;
    try {
      result = run_in_parallel();
    } catch (const std::bad_alloc&) {
      ++n_failures;
    }
    remaining = allocations_until_failure.exchange(0);
    require(result.value_or(expected) == expected, name, ": unexpected result when allocation ",
            allocation_index, " fails");
  }
  require(n_failures > 0 && run_in_parallel() == expected, name,
          ": no failure was injected, or the result changed afterwards");
  return expected;
}

void check_model_operations(const std::string& bytes, const SyntheticTable& synthetic_table) {
  check_operation("load", [&](Executor&) { return Model::from_bytes(bytes).to_bytes(); });
  const auto model = std::make_shared<const Model>(Model::from_bytes(bytes));
  check_operation("copy", [&](Executor&) { return Model(*model).to_bytes(); });
  std::vector<ColumnView> views;
  for (const std::size_t n_rows : {std::size_t{1}, synthetic_table.n_rows()}) {
    const TableView table = synthetic_table.get_rows(0, n_rows, views);
    check_operation("predict", [&](Executor& executor) {
      std::vector<double> raw_scores(n_rows * model->n_outputs());
      Predictor(model).predict(table, Output::kRaw, raw_scores.data(), executor);
      return raw_scores;
    });
  }
  const TableView table = synthetic_table.get_rows(0, 20, views);
  check_operation("dependence", [&](Executor& executor) {
    return compute_partial_dependence(*model, {table, {{0, {table.column(0), 3, {}}}}}, nullptr,
                                      executor);
  });
  check_operation("SHAP", [&](Executor& executor) {
    return Explainer(model, executor).compute_mean_absolute_values(table, executor);
  });
}

void check_learners(TableType table_type) {
  SyntheticTable synthetic_table(table_type, 300);
  const TrainingData data =
      synthetic_table.make_training_data(TargetType::kBinary, table_type == TableType::kMixed);
  ForestParams forest;
  forest.n_estimators = 2;
  forest.max_depth = 4;
  forest.oob_importance = true;
  forest.oblique = true;
  check_model_operations(
      check_operation("forest",
                      [&](Executor& executor) {
                        return train_forest(data, forest, executor).model.to_bytes();
                      }),
      synthetic_table);
  AdaBoostParams adaboost;
  adaboost.n_estimators = 2;
  check_operation("AdaBoost", [&](Executor& executor) {
    return train_adaboost(data, adaboost, executor).model.to_bytes();
  });
  BoostingParams boosting;
  boosting.n_estimators = 2;
  boosting.early_stopping = true;
  check_model_operations(
      check_operation("boosting",
                      [&](Executor& executor) {
                        return train_gradient_boosting(data, boosting, executor).model.to_bytes();
                      }),
      synthetic_table);
}

}  // namespace

void before_allocation() {
  if (allocations_until_failure-- == 1) throw std::bad_alloc();
}

int main() {
  for (const TableType table_type : {TableType::kFloats, TableType::kMixed, TableType::kSparse})
    check_learners(table_type);
  std::cout << "ok\n";
}
