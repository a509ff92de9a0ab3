// Computes the LambdaMART derivatives of one query. Each pair of rows with unequal relevance has a
// logistic loss, weighted by the change in NDCG from swapping them. As in LightGBM, pairs with
// close scores get more weight, and the total gradient of a query is normalized to grow
// logarithmically.
#include "objective/losses/lambdamart_kernels.hpp"
#include "util/parallel.hpp"
#include "util/portable_math.hpp"
#include "util/radix_sort.hpp"

namespace hornbeam {
namespace {

/// Up to this query size, counting the higher scores for each row is faster than sorting.
constexpr std::size_t kMaxRowsForCounting = 256;

/// Writes each row's position in descending order of score. Scores that agree to 15 bits keep the
/// order of their rows.
void compute_positions(const float* scores, std::size_t n_rows, std::size_t padded_size,
                       std::uint64_t* sort_items, std::int32_t* __restrict positions) {
  const auto get_key = [&](std::size_t i) { return ~to_sort_key(scores[i]) >> 9; };
  if (n_rows > kMaxRowsForCounting) {
    for (std::size_t i = 0; i < n_rows; ++i) sort_items[i] = std::uint64_t{get_key(i)} << 32 | i;
    const std::uint64_t* sorted = radix_sort(sort_items, sort_items + n_rows, n_rows,
                                             [](std::uint64_t item) { return item >> 32; });
    for (std::size_t i = 0; i < n_rows; ++i)
      positions[static_cast<std::uint32_t>(sorted[i])] = static_cast<std::int32_t>(i);
    return;
  }
  alignas(64) std::int32_t keys[kMaxRowsForCounting] = {};
  for (std::size_t i = 0; i < n_rows; ++i) keys[i] = static_cast<std::int32_t>(get_key(i) << 8 | i);
  for (std::size_t first = 0; first < padded_size; first += kLambdaLanes) {
    std::int32_t counts[kLambdaLanes] = {};
    for (std::size_t j = 0; j < n_rows; ++j) {
#pragma GCC unroll 1
      for (std::size_t lane = 0; lane < kLambdaLanes; ++lane)
        counts[lane] += keys[j] < keys[first + lane];
    }
    for (std::size_t lane = 0; lane < kLambdaLanes; ++lane) positions[first + lane] = counts[lane];
  }
}

float sum_lanes(float* lanes) {
  for (std::size_t half = kLambdaLanes / 2; half > 0; half /= 2) {
    for (std::size_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

/// Accumulates the derivatives of all pairs, and returns the sum of their absolute gradients. The
/// arrays are indexed by position.
float accumulate_pairs(QueryView query, const float* __restrict scores,
                       const float* __restrict exp_scores, const float* __restrict gains,
                       float* __restrict gradients, float* __restrict hessians) {
  const auto n_rows = static_cast<std::int32_t>(query.n_rows);
  const float* __restrict discounts = query.discounts;
  const float score_smoothing = scores[0] == scores[n_rows - 1] ? 1 : 0.01f;
  float abs_lambda_sums[kLambdaLanes] = {};
  for (std::size_t i = 0; i < query.top_k && i + 1 < query.n_rows; ++i) {
    float lambda_sums[kLambdaLanes] = {}, hessian_sums[kLambdaLanes] = {};
    for (std::size_t first = (i + 1) / kLambdaLanes * kLambdaLanes; first < query.n_rows;
         first += kLambdaLanes) {
#pragma GCC unroll 1
      for (std::size_t lane = 0; lane < kLambdaLanes; ++lane) {
        const std::size_t j = first + lane;
        const auto position = static_cast<std::int32_t>(first) + static_cast<std::int32_t>(lane);
        const float unmasked_difference = gains[i] - gains[j];
        const bool is_valid_pair = (position > static_cast<std::int32_t>(i)) & (position < n_rows);
        const float gain_difference = is_valid_pair ? unmasked_difference : 0;
        const float weight = gain_difference * (discounts[i] - discounts[j]) /
                             (score_smoothing + __builtin_fabsf(scores[i] - scores[j]));
        const float inverse_sum = 1 / (exp_scores[i] + exp_scores[j]);
        const float probability_i = exp_scores[i] * inverse_sum;
        const float probability_j = exp_scores[j] * inverse_sum;
        const float lambda = weight * (gain_difference > 0 ? probability_j : probability_i);
        const float hessian = __builtin_fabsf(weight) * probability_i * probability_j;
        gradients[j] += lambda;
        hessians[j] += hessian;
        lambda_sums[lane] += lambda;
        hessian_sums[lane] += hessian;
        abs_lambda_sums[lane] += __builtin_fabsf(lambda);
      }
    }
    gradients[i] -= sum_lanes(lambda_sums);
    hessians[i] += sum_lanes(hessian_sums);
  }
  return 2 * sum_lanes(abs_lambda_sums);
}

HORNBEAM_KERNEL void compute_query_derivatives(QueryView query, const double* all_scores,
                                               LambdaScratch scratch, float* all_gradients,
                                               float* all_hessians) {
  const std::size_t n_rows = query.n_rows;
  const std::size_t padded_size = ceil_divide(n_rows, kLambdaLanes) * kLambdaLanes;
  float* scores = scratch.floats;
  float* exp_scores = scores + padded_size;
  float* gains = exp_scores + padded_size;
  float* gradients = gains + padded_size;
  float* hessians = gradients + padded_size;
  std::int32_t* positions = scratch.positions;

  double max_score = all_scores[query.sample_indices[0]];
  for (std::size_t i = 1; i < n_rows; ++i)
    max_score = std::max(max_score, all_scores[query.sample_indices[i]]);
  float* unsorted_scores = exp_scores;
  for (std::size_t i = 0; i < n_rows; ++i)
    unsorted_scores[i] = static_cast<float>(all_scores[query.sample_indices[i]] - max_score);
  compute_positions(unsorted_scores, n_rows, padded_size, scratch.sort_items, positions);
  for (std::size_t i = 0; i < n_rows; ++i) {
    scores[positions[i]] = unsorted_scores[i];
    gains[positions[i]] = query.gains[i];
  }
  for (std::size_t i = n_rows; i < padded_size; ++i) scores[i] = gains[i] = 0;
  for (std::size_t i = 0; i < padded_size; ++i) {
    exp_scores[i] = unchecked_exp(scores[i]);
    gradients[i] = hessians[i] = 0;
  }

  constexpr double kInverseLog2 = 1.4426950408889634;
  const double total = accumulate_pairs(query, scores, exp_scores, gains, gradients, hessians);
  const auto normalizer =
      static_cast<float>(kInverseLog2 * (total > 1e-9 ? portable_log(1 + total) / total : 1));
  for (std::size_t i = 0; i < n_rows; ++i) {
    all_gradients[query.sample_indices[i]] = gradients[positions[i]] * normalizer;
    all_hessians[query.sample_indices[i]] = hessians[positions[i]] * normalizer;
  }
}

}  // namespace

template <SimdLevel>
LambdaKernels LambdaKernels::create() {
  return {compute_query_derivatives};
}
template LambdaKernels LambdaKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
