// Named models that cover every learner, loss, growth policy and split type. They are trained
// through the public headers on synthetic tables.
#pragma once

#include <functional>

#include "synthetic_table.hpp"

namespace hornbeam {

struct ModelFixture {
  std::string name;
  const SyntheticTable& table;
  Model model;
  std::vector<double> training_results;  ///< Validation metrics, importances or tree errors.
};

using FixtureVisitor = std::function<void(const ModelFixture&)>;

/// Visits the models of the small tables.
void for_each_model_fixture(Executor& executor, const FixtureVisitor& visit);
/// Visits the models that take longer: those of large tables, and the automatic configuration.
void for_each_large_model_fixture(Executor& executor, const FixtureVisitor& visit);

}  // namespace hornbeam
