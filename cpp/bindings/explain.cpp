// Binds SHAP values, feature importances and partial dependence. Python allocates large results, so
// that it can first check their size against the memory limit.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings.hpp"
#include "hornbeam/importances.hpp"
#include "hornbeam/partial_dependence.hpp"
#include "hornbeam/shap.hpp"
#include "tables.hpp"

namespace hornbeam::python {
namespace {

using OutputArray = py::array_t<double, py::array::c_style>;
/// The index and the grid values of each column.
using GridAxes = std::vector<std::pair<std::uint32_t, Column>>;
/// The features, sample weights and offsets.
using WeightedTable = std::tuple<py::object, std::optional<py::array>, std::optional<py::array>>;
/// The table, the groups of columns to permute, the repeat count and the seed.
using Permutations =
    std::tuple<WeightedTable, std::vector<std::vector<std::uint32_t>>, std::size_t, std::uint64_t>;

/// Up to this many rows, path-dependent SHAP is faster than waking the worker threads.
constexpr std::size_t kMaxSerialShapRows = 8;

template <class Job>
Job make_job(const WeightedTable& weighted_table) {
  const auto& [X, weights, offsets] = weighted_table;
  Job job{make_table_view(X), {}};
  if (weights) job.weights = make_column_view(*weights, job.table.n_rows());
  if (offsets) job.offsets = make_matrix_view(*offsets);
  return job;
}

PermutationJob make_permutation_job(const Permutations& permutations) {
  auto job = make_job<PermutationJob>(std::get<0>(permutations));
  std::tie(std::ignore, job.groups, job.n_repeats, job.random_state) = permutations;
  return job;
}

Grid make_grid(const GridAxes& axes) {
  Grid grid;
  for (const auto& [column, values] : axes) grid.push_back({column, values});
  return grid;
}

/// Calls `write(values, executor)` without the GIL, where `values` is the buffer of `out`.
template <class Write>
void fill_output(OutputArray& out, JobCount n_jobs, const Write& write) {
  double* values = out.mutable_data();
  run_without_gil(thread_count(n_jobs), [&](Executor& executor) { write(values, executor); });
}

void compute_shap_values(const Explainer& explainer, py::handle X, py::handle background,
                         OutputArray out, JobCount n_jobs) {
  const TableView table = make_table_view(X);
  std::optional<TableView> background_table;
  if (!background.is_none()) background_table = make_table_view(background);
  if (!background_table && table.n_rows() <= kMaxSerialShapRows && thread_count(n_jobs) > 1)
    n_jobs = 1;
  fill_output(out, n_jobs, [&](double* values, Executor& executor) {
    if (background_table) {
      explainer.compute_shap_values(table, *background_table, values, executor);
    } else {
      explainer.compute_shap_values(table, values, executor);
    }
  });
}

void bind_shap(py::module_& module) {
  py::class_<Explainer>(module, "Explainer")
      .def(py::init([](const BoundModel& model, JobCount n_jobs) {
        return compute_without_gil(
            n_jobs, [&](Executor& executor) { return Explainer(model.shared_model(), executor); });
      }))
      .def_property_readonly("expected_values", &Explainer::expected_values)
      .def("compute_shap_values", compute_shap_values)
      .def("compute_interaction_values",
           [](const Explainer& self, py::handle X, OutputArray out, JobCount n_jobs) {
             const TableView table = make_table_view(X);
             fill_output(out, n_jobs, [&](double* values, Executor& executor) {
               self.compute_interaction_values(table, values, executor);
             });
           })
      .def("compute_mean_absolute_values",
           [](const Explainer& self, py::handle X, JobCount n_jobs) {
             const TableView table = make_table_view(X);
             return to_array(compute_without_gil(n_jobs, [&](Executor& executor) {
               return self.compute_mean_absolute_values(table, executor);
             }));
           });
}

void bind_importances(py::module_& module) {
  module.attr("MAX_REPEATS") = kMaxRepeats;
  py::native_enum<PermutationMetric>(module, "PermutationMetric", "enum.Enum")
      .value("log_loss", PermutationMetric::kLogLoss)
      .value("accuracy", PermutationMetric::kAccuracy)
      .value("rmse", PermutationMetric::kRmse)
      .value("mae", PermutationMetric::kMae)
      .finalize();
  module.def("compute_split_importances",
             [](const BoundModel& model, const std::vector<double>& weights) {
               const SplitImportances importances = compute_without_gil(
                   1, [&](Executor&) { return compute_split_importances(model.model(), weights); });
               return py::make_tuple(to_array(importances.gains), to_array(importances.counts));
             });
  module.def("compute_permutation_importances",
             [](const BoundModel& model, const Permutations& permutations, const py::array& y,
                PermutationMetric metric, JobCount n_jobs) {
               const PermutationJob job = make_permutation_job(permutations);
               const TableView targets = make_matrix_view(y);
               return to_array(compute_without_gil(n_jobs, [&](Executor& executor) {
                 return compute_permutation_importances(model.model(), job, targets, metric,
                                                        executor);
               }));
             });
  module.def("predict_permuted", [](const BoundModel& model, const Permutations& permutations,
                                    OutputArray out, JobCount n_jobs) {
    const PermutationJob job = make_permutation_job(permutations);
    fill_output(out, n_jobs, [&](double* values, Executor& executor) {
      predict_permuted(model.model(), job, values, executor);
    });
  });
}

void bind_dependence(py::module_& module) {
  module.attr("MAX_GRID_POINTS") = kMaxGridPoints;
  module.def("compute_partial_dependence",
             [](const BoundModel& model, const WeightedTable& table, const GridAxes& axes,
                bool is_raw, std::optional<OutputArray> curves, JobCount n_jobs) {
               auto job = make_job<DependenceJob>(table);
               job.grid = make_grid(axes);
               job.output = is_raw ? Output::kRaw : Output::kResponse;
               double* out = curves ? curves->mutable_data() : nullptr;
               return to_array(compute_without_gil(n_jobs, [&](Executor& executor) {
                 return compute_partial_dependence(model.model(), job, out, executor);
               }));
             });
  module.def("compute_recursive_partial_dependence",
             [](const BoundModel& model, const GridAxes& axes, JobCount n_jobs) {
               const Grid grid = make_grid(axes);
               return to_array(compute_without_gil(n_jobs, [&](Executor& executor) {
                 return compute_recursive_partial_dependence(model.model(), grid, executor);
               }));
             });
}

}  // namespace

void bind_explanations(py::module_& module) {
  bind_shap(module);
  bind_importances(module);
  bind_dependence(module);
}

}  // namespace hornbeam::python
