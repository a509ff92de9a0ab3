// Binds `_core.Model`: serialization and prediction.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings.hpp"
#include "tables.hpp"
#include "without_gil.hpp"

namespace hornbeam::python {
namespace {

/// Returns a one-dimensional array if `width` is 1.
py::array_t<double> make_output_array(std::size_t n_rows, std::size_t width) {
  return width == 1 ? py::array_t<double>(static_cast<py::ssize_t>(n_rows))
                    : py::array_t<double>({n_rows, width});
}

std::size_t choose_thread_count(const Predictor& predictor, std::size_t n_rows, JobCount n_jobs) {
  if (predictor.should_parallelize(n_rows)) return thread_count(n_jobs);
  // Validates `n_jobs`, unless that would count the CPUs, which is slower than predicting a row.
  if (n_jobs >= 0) thread_count(n_jobs);
  return 1;
}

py::array_t<double> predict(const Predictor& predictor, py::handle X, Output output,
                            JobCount n_jobs, py::handle offset) {
  const TableView table = make_table_view(X);
  std::optional<TableView> offsets;
  if (!offset.is_none()) offsets = make_table_view(offset);
  py::array_t<double> result = make_output_array(table.n_rows(), predictor.width(output));
  double* out = result.mutable_data();
  run_without_gil(choose_thread_count(predictor, table.n_rows(), n_jobs), [&](Executor& executor) {
    if (offsets) {
      predictor.predict(table, *offsets, output, out, executor);
    } else {
      predictor.predict(table, output, out, executor);
    }
  });
  return result;
}

/// Returns the fast path for small batches, whose time is mostly call overhead. A free function has
/// less overhead than a method. It returns None unless `X` can be read in place.
py::cpp_function make_array_predictor(const py::object& model) {
  const Predictor& predictor = model.cast<const BoundModel&>().predictor();
  return py::cpp_function(
      [model, &predictor](py::handle X, int output, JobCount n_jobs) -> py::object {
        if (!is_plain_matrix(X)) return py::none();
        return predict(predictor, X, static_cast<Output>(output), n_jobs, py::none());
      });
}

py::array_t<double> predict_rounds(const BoundModel& self, py::handle X, std::size_t first,
                                   std::size_t end, JobCount n_jobs, py::handle offset) {
  return predict(self.predictor().slice_rounds({first, end}), X, Output::kRaw, n_jobs, offset);
}

template <Output output>
py::array_t<double> convert_raw_scores(const BoundModel& self,
                                       const py::array_t<double, py::array::c_style>& raw) {
  const std::size_t n_rows = static_cast<std::size_t>(raw.size()) / self.model().n_outputs();
  py::array_t<double> result = make_output_array(n_rows, self.predictor().width(output));
  self.predictor().convert_raw_scores(raw.data(), n_rows, output, result.mutable_data());
  return result;
}

/// Returns the `n_rows` by `width` matrix that `predict_table(table, out, executor)` writes.
template <class Value, class Predict>
py::array_t<Value> predict_matrix(py::handle X, std::size_t width, JobCount n_jobs,
                                  const Predict& predict_table) {
  const TableView table = make_table_view(X);
  py::array_t<Value> result({table.n_rows(), width});
  Value* out = result.mutable_data();
  run_without_gil(thread_count(n_jobs),
                  [&](Executor& executor) { predict_table(table, out, executor); });
  return result;
}

/// Returns an array of shape (rows, 2 * targets).
py::array_t<double> predict_interval(const BoundModel& self, py::handle X, double coverage,
                                     JobCount n_jobs, py::handle offset) {
  const Predictor& predictor = self.predictor();
  const TableView table = make_table_view(X);
  std::optional<TableView> offsets;
  if (!offset.is_none()) offsets = make_table_view(offset);
  py::array_t<double> result({table.n_rows(), 2 * predictor.width(Output::kResponse)});
  double* out = result.mutable_data();
  // A forest's quantiles cost much more for each tree than `should_parallelize` assumes.
  const std::size_t n_threads = self.model().intervals
                                    ? choose_thread_count(predictor, table.n_rows(), n_jobs)
                                    : thread_count(n_jobs);
  run_without_gil(n_threads, [&](Executor& executor) {
    if (offsets) {
      predictor.predict_interval(table, *offsets, coverage, out, executor);
    } else {
      predictor.predict_interval(table, coverage, out, executor);
    }
  });
  return result;
}

/// Adapts a getter or member pointer of `Model` to `BoundModel`.
template <class Getter>
auto make_getter(Getter getter) {
  return [=](const BoundModel& self) { return std::invoke(getter, self.model()); };
}

}  // namespace

void bind_model(py::module_& module) {
  using ReleaseGil = py::call_guard<GilRelease>;
  // Passing an integer from Python is faster than passing an enum.
  module.attr("RAW") = static_cast<int>(Output::kRaw);
  module.attr("RESPONSE") = static_cast<int>(Output::kResponse);
  module.attr("CLASS") = static_cast<int>(Output::kClass);
  module.attr("MEAN_AND_STD") = static_cast<int>(Output::kMeanAndStd);
  // For tests and benchmarks of the engines. An `engine_name` of None selects them automatically.
  py::class_<Predictor>(module, "Predictor")
      .def(py::init([](const BoundModel& model, const std::optional<std::string>& engine_name) {
        return engine_name ? model.predictor().force_engine(*engine_name)
                           : model.predictor().slice_rounds({0, model.model().n_rounds()});
      }))
      .def("predict_raw",
           [](const Predictor& self, py::handle X) {
             return predict(self, X, Output::kRaw, 1, py::none());
           })
      .def("get_engine_name", [](const Predictor& self, py::handle X) {
        return self.get_engine_name(make_table_view(X));
      });
  py::class_<BoundModel>(module, "Model")
      .def_static("from_bytes",
                  [](const py::bytes& bytes) {
                    const std::string_view view = bytes;
                    const GilRelease released;
                    return BoundModel(Model::from_bytes(view));
                  })
      .def_static(
          "load", [](const std::filesystem::path& path) { return BoundModel(Model::load(path)); },
          ReleaseGil())
      .def("to_bytes", [](const BoundModel& self) { return py::bytes(self.model().to_bytes()); })
      .def(
          "save",
          [](const BoundModel& self, const std::filesystem::path& path) {
            self.model().save(path);
          },
          ReleaseGil())
      .def_property_readonly("n_columns",
                             make_getter([](auto& model) { return model.schema.n_columns; }))
      .def_property_readonly("column_names",
                             make_getter([](auto& model) { return model.schema.names; }))
      .def_property_readonly("structure", &BoundModel::model)
      .def_property_readonly("classes", make_getter(&Model::classes))
      .def_property_readonly("n_outputs", make_getter(&Model::n_outputs))
      .def_property_readonly(
          "n_responses",
          [](const BoundModel& self) { return self.predictor().width(Output::kResponse); })
      .def_property_readonly("n_rounds", make_getter(&Model::n_rounds))
      .def_property_readonly("n_trees", make_getter([](auto& model) { return model.trees.size(); }))
      .def(
          "predict",
          [](const BoundModel& self, py::handle X, int output, JobCount n_jobs, py::handle offset) {
            return predict(self.predictor(), X, static_cast<Output>(output), n_jobs, offset);
          })
      .def("make_array_predictor", make_array_predictor)
      .def("predict_rounds", predict_rounds)
      .def("predict_quantiles",
           [](const BoundModel& self, py::handle X, const std::vector<double>& levels,
              JobCount n_jobs) {
             return predict_matrix<double>(
                 X, self.model().n_outputs() * levels.size(), n_jobs,
                 [&](const TableView& table, double* out, Executor& executor) {
                   self.predictor().predict_quantiles(table, levels, out, executor);
                 });
           })
      .def("predict_interval", predict_interval)
      .def("convert_to_response", convert_raw_scores<Output::kResponse>)
      .def("convert_to_mean_and_std", convert_raw_scores<Output::kMeanAndStd>)
      .def("convert_to_class", convert_raw_scores<Output::kClass>)
      .def("predict_reference",
           [](const BoundModel& self, py::handle X, JobCount n_jobs) {
             return predict_matrix<double>(
                 X, self.model().n_outputs(), n_jobs,
                 [&](const TableView& table, double* out, Executor& executor) {
                   predict_raw_reference(self.model(), table, out, executor);
                 });
           })
      .def("predict_leaves", [](const BoundModel& self, py::handle X, JobCount n_jobs) {
        return predict_matrix<std::int32_t>(
            X, self.model().trees.size(), n_jobs,
            [&](const TableView& table, std::int32_t* out, Executor& executor) {
              self.predictor().predict_leaves(table, out, executor);
            });
      });
}

}  // namespace hornbeam::python
