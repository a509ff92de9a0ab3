#include "boosting/sampling/gradient_sketcher.hpp"

namespace hornbeam {

std::size_t find_reference_output(const Objective& objective) {
  const std::vector<LossOutput>& outputs = objective.outputs;
  const auto has_smaller_unit = [](auto& a, auto& b) { return a.gain_unit() < b.gain_unit(); };
  return static_cast<std::size_t>(
      std::max_element(outputs.begin(), outputs.end(), has_smaller_unit) - outputs.begin());
}

GradientSketcher::GradientSketcher(std::size_t n_rows, std::size_t n_channels,
                                   const Objective& objective, bool preserves_signs)
    : n_rows_(n_rows), n_channels_(n_channels), preserves_signs_(preserves_signs) {
  const double reference_unit = objective.outputs[find_reference_output(objective)].gain_unit();
  for (const LossOutput& output : objective.outputs)
    output_scales_.push_back(static_cast<float>(std::sqrt(output.gain_unit() / reference_unit)));
}

GradientView GradientSketcher::sketch_gradients(const GradientView& outputs, RandomKey key,
                                                Executor& executor) {
  const std::size_t n_outputs = output_scales_.size();
  const bool merges_outputs = n_channels_ < n_outputs;
  const auto is_one = [](float scale) { return scale == 1; };
  if (!merges_outputs && std::all_of(output_scales_.begin(), output_scales_.end(), is_one))
    return outputs;
  const std::vector<std::uint32_t> order = make_random_permutation(n_outputs, key[0]);
  float* gradients = ensure_size(gradients_, n_channels_ * n_rows_);
  float* hessians = outputs.hessians ? ensure_size(hessians_, n_channels_ * n_rows_) : nullptr;
  parallel_for_blocks(executor, n_rows_, kRowsPerPassTask, [&](Range samples, std::size_t) {
    const auto accumulate = [&](const float* values, float factor, float* __restrict sums,
                                bool is_first) {
      if (is_first) std::fill(sums + samples.begin, sums + samples.end, 0.0f);
      for (std::size_t i = samples.begin; i < samples.end; ++i) sums[i] += factor * values[i];
    };
    for (std::size_t position = 0; position < n_outputs; ++position) {
      const std::size_t output = order[position];
      const std::size_t source = output * n_rows_;
      const std::size_t destination = position % n_channels_ * n_rows_;
      const bool is_first = position < n_channels_;
      const float sign =
          merges_outputs && !preserves_signs_ && key[1][output].draw_below(2) ? -1 : 1;
      accumulate(outputs.gradients + source, sign * output_scales_[output], gradients + destination,
                 is_first);
      if (hessians) accumulate(outputs.hessians + source, 1, hessians + destination, is_first);
    }
  });
  return {gradients, hessians, outputs.weights, outputs.is_bounded && !merges_outputs};
}

}  // namespace hornbeam
