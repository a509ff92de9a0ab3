// The function types of losses and metrics. Each function is bound to a set of examples, which must
// outlive it. Output `k` of sample `i` is at index `k * examples.size() + i` in all arrays.
#pragma once

#include <functional>

#include "data/examples.hpp"

namespace hornbeam {

/// Writes the unweighted derivatives of a loss. `hessians` is null if they are all 1.
using GradientFunction =
    std::function<void(const double* scores, float* gradients, float* hessians, Executor&)>;
using MetricFunction = std::function<double(const double* scores, Executor&)>;

/// Accumulates in floating point, so the caller must fix the order of the additions.
struct WeightedMean {
  double sum = 0;
  double weight = 0;

  void add(double value, double value_weight) { *this += {value * value_weight, value_weight}; }
  void operator+=(WeightedMean other) {
    sum += other.sum;
    weight += other.weight;
  }
  double value() const { return sum / weight; }
};

/// Returns the mean that `add_sample(mean, sample_index)` accumulates over the samples of all
/// workers, in their global order.
template <class AddSample>
WeightedMean compute_global_mean(const Examples& examples, const AddSample& add_sample) {
  return examples.distribution.reduce_in_global_order(examples.size(), WeightedMean(), add_sample);
}

/// Combines `compute_block_mean(range)` over blocks that do not depend on the thread count.
template <class ComputeBlockMean>
WeightedMean compute_blockwise_mean(Executor& executor, std::size_t n_items, std::size_t block_size,
                                    const ComputeBlockMean& compute_block_mean) {
  std::vector<WeightedMean> block_means(ceil_divide(n_items, block_size));
  parallel_for_blocks(executor, n_items, block_size, [&](Range block, std::size_t) {
    block_means[block.begin / block_size] = compute_block_mean(block);
  });
  WeightedMean result;
  for (const WeightedMean mean : block_means) result += mean;
  return result;
}

}  // namespace hornbeam
