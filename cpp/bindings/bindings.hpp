// Declarations that all source files of the `hornbeam._core` extension module share. Each `bind_*`
// function adds one file's classes and functions to the module. _core.pyi has their Python types.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>

#include "hornbeam/predictor.hpp"
#include "without_gil.hpp"

template <class... Lists>
struct pybind11::detail::type_caster<hornbeam::SafeVariant<Lists...>>
    : variant_caster<hornbeam::SafeVariant<Lists...>> {};

namespace hornbeam::python {

/// The C++ type of `_core.Model`: an immutable model and its predictor.
class BoundModel {
 public:
  explicit BoundModel(Model model)
      : model_(std::make_shared<const Model>(std::move(model))), predictor_(model_) {}

  const Model& model() const { return *model_; }
  const std::shared_ptr<const Model>& shared_model() const { return model_; }
  const Predictor& predictor() const { return predictor_; }

 private:
  std::shared_ptr<const Model> model_;
  Predictor predictor_;
};

/// Routes the core's warnings and Unicode normalization through Python.
void install_warning_handlers();

void bind_tables(pybind11::module_& module);
void bind_structure(pybind11::module_& module);
void bind_model(pybind11::module_& module);
void bind_explanations(pybind11::module_& module);
void bind_builder(pybind11::module_& module);
void bind_boosting(pybind11::module_& module);
void bind_cluster(pybind11::module_& module);
void bind_trees(pybind11::module_& module);

}  // namespace hornbeam::python
