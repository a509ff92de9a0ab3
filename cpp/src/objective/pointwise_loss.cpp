#include "objective/pointwise_loss.hpp"

#include <cmath>

namespace hornbeam {
namespace {

/// Calls `visit(block, term, first_sample)` for each term of the loss and block of `samples`.
template <class Visit>
void for_each_block(const PointwiseLoss& loss, const Examples& examples, const double* scores,
                    Range samples, const Visit& visit) {
  const std::size_t stride = examples.size();
  const std::size_t n_terms = loss.settings.size();
  const std::size_t outputs_per_term = loss.n_outputs / n_terms;
  const bool shares_targets = examples.n_targets() != n_terms;
  const std::size_t n_targets = shares_targets ? examples.n_targets() : 1;
  double targets[2][kLossBlockRows];
  for (std::size_t term = 0; term < n_terms; ++term) {
    if (!loss.loss_factors.empty() && loss.loss_factors[term] == 0) continue;
    for (std::size_t first = samples.begin; first < samples.end; first += kLossBlockRows) {
      const Range block{first, std::min(samples.end, first + kLossBlockRows)};
      for (std::size_t t = 0; t < n_targets; ++t)
        examples.read_targets(block, shares_targets ? t : term, targets[t]);
      const double* block_scores = scores + term * outputs_per_term * stride + first;
      visit(LossBlock{targets[0], targets[n_targets - 1], block_scores, block.size(),
                      outputs_per_term, stride},
            term, first);
    }
  }
}

/// Tasks grow with the table, because long sequential reads benefit from hardware prefetching.
std::size_t choose_rows_per_task(const PointwiseLoss& loss, const Examples& examples) {
  return std::clamp<std::size_t>(examples.size() / 16'384 / loss.n_outputs, 1, 16) * kLossBlockRows;
}

}  // namespace

GradientFunction PointwiseLoss::make_gradient_function(const Examples& examples) const {
  return [loss = *this, &examples](const double* scores, float* gradients, float* hessians,
                                   Executor& executor) {
    const auto write_block = [&](LossBlock block, std::size_t term, std::size_t) {
      const std::ptrdiff_t offset = block.scores - scores;
      loss.kernels.compute_derivatives(block, loss.settings[term], gradients + offset,
                                       hessians ? hessians + offset : nullptr);
    };
    parallel_for_blocks(executor, examples.size(), choose_rows_per_task(loss, examples),
                        [&](Range samples, std::size_t) {
                          for_each_block(loss, examples, scores, samples, write_block);
                        });
  };
}

MetricFunction PointwiseLoss::make_loss_function(const Examples& examples) const {
  return [loss = *this, &examples](const double* scores, Executor& executor) {
    const auto compute_task_mean = [&](Range samples) {
      WeightedMean mean;
      const auto add_block = [&](LossBlock block, std::size_t term, std::size_t first_sample) {
        const double factor = loss.loss_factors.empty() ? 1 : loss.loss_factors[term];
        double losses[kLossBlockRows];
        loss.kernels.compute_losses(block, loss.settings[term], losses);
        for (std::size_t i = 0; i < block.n_rows; ++i)
          mean.add(factor * losses[i], examples.weight(first_sample + i));
      };
      for_each_block(loss, examples, scores, samples, add_block);
      return mean;
    };
    const WeightedMean local_mean = compute_blockwise_mean(
        executor, examples.size(), choose_rows_per_task(loss, examples), compute_task_mean);
    return examples.distribution.all_reduce_sum(local_mean).value();
  };
}

MetricFunction PointwiseLoss::make_relative_loss_function(const Examples& examples,
                                                          const double* base_scores,
                                                          Executor& executor) const {
  PointwiseLoss relative_loss = *this;
  for (std::size_t target = 0; target < n_outputs; ++target) {
    PointwiseLoss target_loss = *this;
    target_loss.loss_factors.resize(n_outputs);
    target_loss.loss_factors[target] = 1;
    const double base_loss = target_loss.make_loss_function(examples)(base_scores, executor);
    relative_loss.loss_factors.push_back(std::isnormal(base_loss) ? 1 / base_loss : 1);
  }
  return relative_loss.make_loss_function(examples);
}

}  // namespace hornbeam
