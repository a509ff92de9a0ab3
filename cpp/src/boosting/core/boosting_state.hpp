// The per-row state of a model in training: its raw scores, and the derivatives of the loss at
// those scores. Output `k` of sample `i` is at index `k * n_rows + i`.
#pragma once

#include <vector>

#include "objective/objective.hpp"
#include "tree/quantized_gradients.hpp"
#include "util/buffer.hpp"

namespace hornbeam {

/// The size of a parallel task in a simple pass over the rows. It amortizes the scheduling cost.
constexpr std::size_t kRowsPerPassTask = 4096;

class ScoreTable {
 public:
  /// The scores start at `base_scores` plus the offsets of the examples.
  ScoreTable(const Examples& examples, const std::vector<double>& base_scores)
      : n_rows_(examples.size()), scores_(base_scores.size() * n_rows_) {
    for (std::size_t k = 0; k < base_scores.size(); ++k) {
      for (std::size_t i = 0; i < n_rows_; ++i)
        scores_[k * n_rows_ + i] = base_scores[k] + examples.offset(i, k);
    }
  }

  const double* output(std::size_t output_index) const { return &scores_[output_index * n_rows_]; }

  /// `leaf_values` has the layout of `tree.leaf_values`, and `leaf_indices` is indexed by sample.
  void add_tree(const Tree& tree, const double* leaf_values, const std::uint32_t* leaf_indices,
                Executor& executor) {
    parallel_for_blocks(executor, n_rows_, 4 * kRowsPerPassTask, [&](Range samples, std::size_t) {
      for (std::size_t k = 0, n_outputs = tree.n_outputs; k < n_outputs; ++k) {
        double* __restrict scores = &scores_[(tree.first_output + k) * n_rows_];
        if (n_outputs == 1) {
#pragma GCC unroll 4
          for (std::size_t i = samples.begin; i < samples.end; ++i)
            scores[i] += leaf_values[leaf_indices[i]];
          return;
        }
        for (std::size_t i = samples.begin; i < samples.end; ++i)
          scores[i] += leaf_values[leaf_indices[i] * n_outputs + k];
      }
    });
  }

 private:
  std::size_t n_rows_;
  Buffer<double> scores_;
};

/// The gradients and Hessians of all outputs.
class Derivatives {
 public:
  Derivatives(std::size_t n_rows, const Objective& objective)
      : n_rows_(n_rows),
        has_bounded_gradients_(objective.has_bounded_gradients),
        gradients_(objective.outputs.size() * n_rows),
        hessians_(objective.has_unit_hessians ? Buffer<float>()
                                              : Buffer<float>(gradients_.size())) {}

  float* gradients() { return gradients_.data(); }
  /// Null if all Hessians are 1.
  float* hessians() { return hessians_.data(); }

  /// Returns a view whose channels are the outputs from `output_index` onward.
  GradientView get_view(std::size_t output_index, const double* weights) const {
    const GradientView view{gradients_.data(), hessians_.data(), weights, has_bounded_gradients_};
    return view.get_channel(output_index, n_rows_);
  }

 private:
  std::size_t n_rows_;
  bool has_bounded_gradients_;
  Buffer<float> gradients_, hessians_;
};

struct BoostingState {
  ScoreTable scores;
  Derivatives derivatives;

  BoostingState(const Examples& examples, const Objective& objective,
                const std::vector<double>& base_scores)
      : scores(examples, base_scores), derivatives(examples.size(), objective) {}

  void compute_derivatives(const GradientFunction& gradient_function, Executor& executor) {
    gradient_function(scores.output(0), derivatives.gradients(), derivatives.hessians(), executor);
  }
};

}  // namespace hornbeam
