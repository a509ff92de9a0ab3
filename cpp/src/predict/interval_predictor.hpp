// Computes prediction intervals from a model's predictions and its IntervalModel.
#pragma once

#include "hornbeam/predictor.hpp"
#include "model/interval_model.hpp"
#include "predict/input/feature_reader.hpp"

namespace hornbeam {

/// A model's results for the rows of a table, each in row-major order.
struct PointPredictions {
  const double* raw_scores;
  const double* responses;  ///< One for each target.
};

class IntervalPredictor {
 public:
  /// Throws InvalidInput if `model` has no intervals. Both arguments must outlive this object.
  IntervalPredictor(const Model& model, const FeatureReader& reader);

  /// Writes the two bounds of each row and target of a validated `table`.
  void write_intervals(const TableView& table, PointPredictions predictions, double coverage,
                       double* out, Executor& executor) const;

 private:
  const Model& model_;
  const FeatureReader& reader_;
  std::vector<Predictor> scale_predictors_;  // By target.
};

}  // namespace hornbeam
