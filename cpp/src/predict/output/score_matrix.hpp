// A non-owning view of the raw scores of some rows, with one column for each output.
#pragma once

#include <cstddef>

namespace hornbeam {

/// Either `output_stride` is 1 (row-major) or `row_stride` is 1 (output-major). Engines receive the
/// row-major layout if any tree has several outputs.
struct ScoreMatrix {
  double* scores;
  std::size_t output_stride;
  std::size_t row_stride;

  double* output(std::size_t output_index) const { return scores + output_index * output_stride; }
  double& at(std::size_t row, std::size_t output_index) const {
    return output(output_index)[row * row_stride];
  }
  ScoreMatrix skip_rows(std::size_t n_rows) const {
    return {&at(n_rows, 0), output_stride, row_stride};
  }
};

}  // namespace hornbeam
