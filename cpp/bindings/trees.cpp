// Binds the training of decision trees, forests and AdaBoost.
#include <pybind11/native_enum.h>

#include "hornbeam/adaboost.hpp"
#include "hornbeam/forest.hpp"
#include "training.hpp"

namespace hornbeam::python {
namespace {

BoundModel fit_decision_tree(const TrainingArrays& arrays, CartParams params, JobCount n_jobs) {
  const TrainingData data = make_training_data(arrays);
  return BoundModel(compute_without_gil(
      n_jobs, [&](Executor& executor) { return train_decision_tree(data, params, executor); }));
}

py::tuple compute_pruning_path(const TrainingArrays& arrays, CartParams params, JobCount n_jobs) {
  const TrainingData data = make_training_data(arrays);
  const PruningPath path = compute_without_gil(n_jobs, [&](Executor& executor) {
    return cost_complexity_pruning_path(data, params, executor);
  });
  return py::make_tuple(to_array(path.alphas), to_array(path.impurities));
}

py::tuple fit_forest(const TrainingArrays& arrays, ForestParams params, JobCount n_jobs,
                     const std::optional<py::array>& groups, const BoundModel* initial_model,
                     std::uint64_t initial_bag_digest) {
  const TrainingData data = make_training_data(arrays);
  ForestExtras extras{{}, initial_model ? &initial_model->model() : nullptr, initial_bag_digest};
  if (groups) extras.groups = make_column_view(*groups, data.training.features.n_rows());
  Forest result = compute_without_gil(
      n_jobs, [&](Executor& executor) { return train_forest(data, params, executor, extras); });
  const OutOfBag& out_of_bag = result.out_of_bag;
  return py::make_tuple(BoundModel(std::move(result.model)), result.bag_digest,
                        to_array(out_of_bag.predictions), to_array(out_of_bag.scores),
                        to_array(out_of_bag.importances), to_array(out_of_bag.importance_stds));
}

py::tuple fit_adaboost(const TrainingArrays& arrays, AdaBoostParams params, JobCount n_jobs) {
  const TrainingData data = make_training_data(arrays);
  AdaBoostResult result = compute_without_gil(
      n_jobs, [&](Executor& executor) { return train_adaboost(data, params, executor); });
  return py::make_tuple(BoundModel(std::move(result.model)), to_array(result.tree_weights),
                        to_array(result.tree_errors));
}

/// Binds a parameter struct with every field that its `for_each_field` lists.
template <class Params, class Base>
void bind_params(py::module_& module, const char* class_name) {
  py::class_<Params, Base> params(module, class_name);
  params.def(py::init());
  Params::for_each_field([&](const char* name, auto field) { params.def_readwrite(name, field); });
}

}  // namespace

void bind_trees(py::module_& module) {
  py::native_enum<Criterion>(module, "Criterion", "enum.Enum")
      .value("gini", Criterion::kGini)
      .value("entropy", Criterion::kEntropy)
      .value("squared_error", Criterion::kSquaredError)
      .value("absolute_error", Criterion::kAbsoluteError)
      .value("poisson", Criterion::kPoisson)
      .finalize();
  py::native_enum<AdaBoostLoss>(module, "AdaBoostLoss", "enum.Enum")
      .value("linear", AdaBoostLoss::kLinear)
      .value("square", AdaBoostLoss::kSquare)
      .value("exponential", AdaBoostLoss::kExponential)
      .finalize();
  bind_params<CartParams, ConditionParams>(module, "CartParams");
  bind_params<ForestParams, CartParams>(module, "ForestParams");
  bind_params<AdaBoostParams, CartParams>(module, "AdaBoostParams");
  module.def("train_decision_tree", fit_decision_tree);
  module.def("compute_pruning_path", compute_pruning_path);
  module.def("train_forest", fit_forest);
  module.def("train_adaboost", fit_adaboost);
}

}  // namespace hornbeam::python
