// Defines the `hornbeam._core` extension module, and translates C++ exceptions to Python's.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings.hpp"
#include "hornbeam/build_info.hpp"
#include "hornbeam/error.hpp"
#include "hornbeam/memory.hpp"
#include "hornbeam/threads.hpp"
#include "hornbeam/training.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace {

void translate_exception(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const hornbeam::InvalidInput& error) {
    // The message may quote user input that is not valid UTF-8.
    py::set_error(PyExc_ValueError, py::bytes(error.what()).attr("decode")("utf-8", "replace"));
  } catch (const std::filesystem::filesystem_error& error) {
    // OSError selects a subclass, such as FileNotFoundError, from the error number.
    const py::str path(py::cast(error.path1()));
    py::set_error(PyExc_OSError,
                  py::make_tuple(error.code().value(), error.code().message(), path));
  }
}

py::dict get_build_info() {
  const hornbeam::BuildInfo info = hornbeam::build_info();
  return py::dict("version"_a = info.version, "compiler"_a = info.compiler, "simd"_a = info.simd,
                  "simd_levels"_a = info.simd_levels, "threads"_a = hornbeam::thread_count());
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate_exception);
  module.def("get_build_info", get_build_info);
  module.def("get_memory_limit", hornbeam::get_memory_limit);
  module.attr("NO_LIMIT") = hornbeam::kNoLimit;
  module.attr("MAX_ROWS") = hornbeam::kMaxRows;
  using hornbeam::ColumnChoice;
  py::class_<ColumnChoice>(module, "ColumnChoice")
      .def(py::init<bool, std::vector<std::int64_t>>())
      .def_readonly("is_automatic", &ColumnChoice::is_automatic)
      .def_readonly("columns", &ColumnChoice::columns);
  using hornbeam::ConditionParams;
  py::class_<ConditionParams>(module, "SplitParams")
      .def_readwrite("categorical_features", &ConditionParams::categorical_features)
      .def_readwrite("handle_unknown", &ConditionParams::handle_unknown)
      .def_readwrite("oblique", &ConditionParams::oblique)
      .def_readwrite("multiway", &ConditionParams::multiway)
      .def_readwrite("calendar_features", &ConditionParams::calendar_features)
      .def_readwrite("text_features", &ConditionParams::text_features);
  hornbeam::python::install_warning_handlers();
  hornbeam::python::bind_tables(module);
  hornbeam::python::bind_structure(module);
  hornbeam::python::bind_model(module);
  hornbeam::python::bind_explanations(module);
  hornbeam::python::bind_builder(module);
  hornbeam::python::bind_trees(module);
  hornbeam::python::bind_boosting(module);
  hornbeam::python::bind_cluster(module);
}
