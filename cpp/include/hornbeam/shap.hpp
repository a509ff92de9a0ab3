// SHAP values (Lundberg and Lee, 2017) attribute the difference between a row's raw scores and the
// expected raw scores to the input columns. docs/user-guide/explanations.md defines the
// path-dependent and the interventional variant, and how both treat splits that read several
// columns.
#pragma once

#include <memory>
#include <vector>

#include "hornbeam/executor.hpp"
#include "hornbeam/model.hpp"
#include "hornbeam/table.hpp"

namespace hornbeam {

struct ShapModel;

/// Computes SHAP values for one model. It is thread-safe. Offsets are treated as 0.
class Explainer {
 public:
  /// `model` must be valid. Throws InvalidInput if it aggregates by weighted median.
  Explainer(std::shared_ptr<const Model> model, Executor& executor);

  /// The mean of each raw score, with the leaves weighted by their covers.
  const std::vector<double>& expected_values() const;

  /// Writes path-dependent SHAP values to `out`, as rows x columns x outputs. At a split on an
  /// absent column, the children are averaged by their covers.
  void compute_shap_values(const TableView& table, double* out, Executor& executor) const;

  /// Writes interventional SHAP values in the same layout: absent columns take their values from
  /// each row of `background`. A row's values sum to its raw scores minus the mean raw scores of
  /// `background`. They are the exact Shapley values of the columns, except that for a model with
  /// oblique splits they may be sampled, to a relative L1 error of 2%.
  void compute_shap_values(const TableView& table, const TableView& background, double* out,
                           Executor& executor) const;

  /// Writes path-dependent interaction values to `out`, as rows x columns x columns x outputs.
  /// Summing over either column axis gives the SHAP values.
  void compute_interaction_values(const TableView& table, double* out, Executor& executor) const;

  /// Returns the mean absolute path-dependent SHAP value of each column, summed over the outputs.
  std::vector<double> compute_mean_absolute_values(const TableView& table,
                                                   Executor& executor) const;

 private:
  std::shared_ptr<const ShapModel> shap_model_;
};

}  // namespace hornbeam
