// The last step of prediction, which converts raw scores to the requested Output.
#pragma once

#include "hornbeam/predictor.hpp"
#include "predict/output/score_matrix.hpp"
#include "util/buffer.hpp"

namespace hornbeam {

/// Returns the number of values for each row. Throws InvalidInput if `model` lacks this `output`.
std::size_t get_output_width(const Model& model, Output output);

class OutputWriter {
 public:
  explicit OutputWriter(const Model& model)
      : link_(model.link), n_outputs_(model.n_outputs()), class_counts_(model.class_counts()) {}

  /// Writes `width` values for each row to `out`. It may overwrite `scores`.
  void write_rows(ScoreMatrix scores, std::size_t n_rows, Output output, double* out,
                  std::size_t width, Buffer<double>& scratch) const;

 private:
  Link link_;
  std::size_t n_outputs_;
  std::vector<std::size_t> class_counts_;  // by target
};

}  // namespace hornbeam
