// Prediction with a trained or loaded model. A raw score is one output of the model before its link
// function. An engine is one of several algorithms that evaluate the trees; all of them give
// identical results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "hornbeam/executor.hpp"
#include "hornbeam/model.hpp"
#include "hornbeam/table.hpp"

namespace hornbeam {

enum class Output : std::uint8_t {
  kRaw,         ///< One raw score for each output.
  kResponse,    ///< After the link function: regression values, or one probability for each class.
  kClass,       ///< For each target, the index of the most probable class.
  kMeanAndStd,  ///< For `Link::kNormal`, the mean (which is the response) and standard deviation.
};

/// The boosting rounds in the half-open interval [`first`, `end`).
struct RoundRange {
  std::size_t first;
  std::size_t end;
};

/// Selects the fastest engine for each batch, and compiles the model for an engine on demand. All
/// const methods are thread-safe and reentrant. Results are written to `out` in row-major order.
class Predictor {
 public:
  /// `model` must be valid. Trained and loaded models always are.
  explicit Predictor(Model model);
  explicit Predictor(const std::shared_ptr<const Model>& model);
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  /// Returns a predictor of only these `rounds`. Base scores and offsets belong to round 0.
  Predictor slice_rounds(RoundRange rounds) const;

  /// The number of values that `predict` writes for each row.
  std::size_t width(Output output) const;

  void predict(const TableView& table, Output output, double* out) const;
  void predict(const TableView& table, Output output, double* out, Executor& executor) const;
  /// A model that was trained with offsets requires this overload, and other models reject it.
  /// `offsets` has one column for each output, or one column that applies to all outputs.
  void predict(const TableView& table, const TableView& offsets, Output output, double* out,
               Executor& executor) const;

  /// Writes the index of the leaf that each row reaches in each tree.
  void predict_leaves(const TableView& table, std::int32_t* out, Executor& executor) const;

  /// For each row and output of a regression forest, writes the quantiles at `levels` of the
  /// training targets in the row's leaves.
  void predict_quantiles(const TableView& table, const std::vector<double>& levels, double* out,
                         Executor& executor) const;

  /// For each row and target, writes the lower and upper bounds of an interval that contains the
  /// target with probability `coverage`, in (0, 1]. It needs a regression forest, or a boosted
  /// model that has `Model::intervals`. See docs/user-guide/prediction-intervals.md.
  void predict_interval(const TableView& table, double coverage, double* out,
                        Executor& executor) const;
  void predict_interval(const TableView& table, const TableView& offsets, double coverage,
                        double* out, Executor& executor) const;

  /// Converts row-major `raw_scores` to another `output`.
  void convert_raw_scores(const double* raw_scores, std::size_t n_rows, Output output,
                          double* out) const;

  /// Whether a batch of `n_rows` rows is large enough to benefit from several threads.
  bool should_parallelize(std::size_t n_rows) const;

  /// For tests and benchmarks: returns a predictor that uses one engine for every batch size.
  /// `engine_name` is "quantized", "implicit", "interleaved", "sparse" or "generic". Where that
  /// engine does not support the model or the table, the predictor uses "generic". An unknown
  /// name throws InvalidInput at the first prediction.
  Predictor force_engine(std::string_view engine_name) const;

  /// For tests and benchmarks: selects an engine for `table` as `predict` does, and returns its
  /// name.
  std::string_view get_engine_name(const TableView& table) const;

 private:
  class Impl;
  explicit Predictor(std::unique_ptr<const Impl> impl);
  void write_intervals(const TableView& table, const TableView* offsets, double coverage,
                       double* out, Executor& executor) const;

  std::unique_ptr<const Impl> impl_;
};

/// Computes raw scores, without offsets, by following one row through one node at a time. It is
/// the reference that the engines are tested against.
void predict_raw_reference(const Model& model, const TableView& table, double* out,
                           Executor& executor);

}  // namespace hornbeam
