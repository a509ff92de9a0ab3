// Vectorized link functions, which convert raw scores to responses or classes. Training uses them
// too, to evaluate metrics.
#pragma once

#include "hornbeam/model.hpp"
#include "predict/output/score_matrix.hpp"
#include "predict/row_blocks.hpp"
#include "simd/dispatch.hpp"

namespace hornbeam {

/// Returns the number of raw scores that have a response. They come first.
inline std::size_t count_response_outputs(const Model& model) {
  return model.link == Link::kNormal ? 1 : model.n_outputs();
}

/// Both kernels take output-major scores of at most kBlockRows rows, and overwrite them.
struct LinkKernels {
  /// Writes row-major responses, for any link except the identity. For `Link::kNormal`, it writes
  /// the mean and the standard deviation.
  void (*apply_link)(Link, ScoreMatrix, std::size_t n_rows, std::size_t n_outputs, double* out);
  /// Writes the index of each row's most probable class. A tie selects the lowest index.
  void (*select_classes)(Link, ScoreMatrix, std::size_t n_rows, std::size_t n_classes, double* out,
                         std::size_t out_stride);

  template <SimdLevel>
  static LinkKernels create();
};

}  // namespace hornbeam
