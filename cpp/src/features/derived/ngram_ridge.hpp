// Cross-validated ridge regression on the TF-IDF vectors of texts. The models of all folds are
// fitted together, one in each SIMD lane, so they cost little more than a single model.
#pragma once

#include <array>

#include "features/derived/ngram_matrix.hpp"

namespace hornbeam {

constexpr std::size_t kTextFoldCount = 8;

/// One value for each fold's model. That model is fitted on the rows of all other folds.
struct alignas(32) FoldValues : std::array<float, kTextFoldCount> {};

/// Every list has an element for each row.
struct RidgeProblem {
  const std::vector<float>& targets;  ///< Centered.
  const std::vector<float>& row_weights;
  const std::vector<std::uint8_t>& folds;
  float l2_penalty;
};

struct RidgeSolution {
  std::vector<FoldValues>
      weights;  ///< By n-gram, and multiplied by its inverse document frequency.
  std::vector<float> out_of_fold_scores;
};

RidgeSolution fit_ngram_ridge(const NgramMatrix& matrix, const RidgeProblem& problem,
                              const CancellationCheck& check_cancelled);

}  // namespace hornbeam
