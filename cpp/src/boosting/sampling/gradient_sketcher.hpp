// Reduces the derivatives of all outputs to the channels on which a tree with vector leaves is
// grown. A channel is one gradient and one Hessian for each row. If there are fewer channels than
// outputs, each tree assigns the outputs to channels at random, with random signs, which preserves
// the gain of each split in expectation (SketchBoost; Iosipoi and Vakhrushev, 2022).
#pragma once

#include "boosting/core/boosting_state.hpp"
#include "util/random.hpp"

namespace hornbeam {

/// Returns the output with the largest gain unit. All channels are expressed in its units.
std::size_t find_reference_output(const Objective& objective);

class GradientSketcher {
 public:
  /// `preserves_signs` disables the random signs, as monotone constraints require.
  GradientSketcher(std::size_t n_rows, std::size_t n_channels, const Objective& objective,
                   bool preserves_signs);

  /// `outputs` has one channel for each output. The result is valid until the next call.
  GradientView sketch_gradients(const GradientView& outputs, RandomKey key, Executor& executor);

 private:
  std::size_t n_rows_, n_channels_;
  bool preserves_signs_;
  std::vector<float> output_scales_;  // They convert each output's gains to the reference units.
  Buffer<float> gradients_, hessians_;
};

}  // namespace hornbeam
