#include "features/derived/ngram_ridge.hpp"

#include <cmath>
#include <cstring>

#include "util/random.hpp"

namespace hornbeam {
namespace {

/// The compiler's vector type keeps a FoldValues in registers on every instruction set. Its lanes
/// are independent, so the result does not depend on the register width.
using FoldVector = float __attribute__((vector_size(sizeof(FoldValues)), may_alias));

}  // namespace

// Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013). Each step solves exactly for
// one row's dual variable. Rows have unit norm, so a few epochs suffice.
RidgeSolution fit_ngram_ridge(const NgramMatrix& matrix, const RidgeProblem& problem,
                              const CancellationCheck& check_cancelled) {
  constexpr std::uint64_t kEpochCount = 4;
  const std::size_t row_count = matrix.n_rows();
  RidgeSolution solution{std::vector<FoldValues>(matrix.keys.size()),
                         std::vector<float>(row_count)};
  std::vector<FoldValues> dual_values(row_count);
  auto* const weights = reinterpret_cast<FoldVector*>(solution.weights.data());
  auto* const duals = reinterpret_cast<FoldVector*>(dual_values.data());
  std::vector<float> squared_idfs;
  for (const float idf : matrix.idfs) squared_idfs.push_back(idf * idf);

  for (std::uint64_t epoch = 1; epoch <= kEpochCount; ++epoch) {
    for (const std::uint32_t row : make_random_permutation(row_count, RandomKey(epoch))) {
      if (row % 1024 == 0) check_cancelled();
      const std::uint32_t* const first = matrix.entries.data() + matrix.rows[row].begin;
      const std::uint32_t* const end = matrix.entries.data() + matrix.rows[row].end;
      if (first == end) continue;
      FoldVector scores = {};
      float squared_norm = 0;
      for (const std::uint32_t* ngram = first; ngram != end; ++ngram) {
        scores += weights[*ngram];
        squared_norm += squared_idfs[*ngram];
      }
      const float inverse_norm = 1 / std::sqrt(squared_norm);
      scores *= inverse_norm;
      solution.out_of_fold_scores[row] = scores[problem.folds[row]];

      const float weight = problem.row_weights[row];
      FoldVector steps =
          (weight * (problem.targets[row] - scores) - problem.l2_penalty * duals[row]) *
          (1 / (weight + problem.l2_penalty));
      steps[problem.folds[row]] = 0;
      duals[row] += steps;
      steps *= inverse_norm;
      for (const std::uint32_t* ngram = first; ngram != end; ++ngram)
        weights[*ngram] += steps * squared_idfs[*ngram];
    }
  }
  return solution;
}

}  // namespace hornbeam
