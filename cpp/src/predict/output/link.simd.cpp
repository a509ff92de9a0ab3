#include "predict/output/link.hpp"

#include "util/portable_math.hpp"
#include "util/sort_outputs.hpp"

namespace hornbeam {
namespace {

void apply_softmax(ScoreMatrix block, std::size_t n_rows, std::size_t n_outputs) {
  double max_scores[kBlockRows], totals[kBlockRows];
  const auto for_each_score = [&](const auto& visit) {
    for (std::size_t output = 0; output < n_outputs; ++output) {
      for (std::size_t i = 0; i < n_rows; ++i) visit(block.output(output)[i], i);
    }
  };
  for (std::size_t i = 0; i < n_rows; ++i) {
    max_scores[i] = block.scores[i];
    totals[i] = 0;
  }
  for_each_score([&](double score, std::size_t i) {
    max_scores[i] = score > max_scores[i] ? score : max_scores[i];
  });
  for_each_score([&](double& score, std::size_t i) {
    // `unchecked_exp` never underflows, but a class without training rows has probability 0.
    constexpr double kUnderflowLimit = -746;
    const double value = unchecked_exp(score - max_scores[i]);
    score = score - max_scores[i] < kUnderflowLimit ? 0 : value;
    totals[i] += score;
  });
  for_each_score([&](double& score, std::size_t i) { score /= totals[i]; });
}

HORNBEAM_KERNEL void apply_link(Link link, ScoreMatrix block, std::size_t n_rows,
                                std::size_t n_outputs, double* __restrict out) {
  if (link == Link::kSigmoid) {
    for (std::size_t output = 0; output < n_outputs; ++output) {
      double probabilities[2 * kBlockRows];
      for (std::size_t i = 0; i < n_rows; ++i) {
        const auto [positive, negative] = sigmoid(block.output(output)[i]);
        probabilities[2 * i] = negative;
        probabilities[2 * i + 1] = positive;
      }
      for (std::size_t i = 0; i < n_rows; ++i)
        std::memcpy(out + 2 * (i * n_outputs + output), probabilities + 2 * i, 2 * sizeof *out);
    }
    return;
  }
  if (link == Link::kSoftmax) apply_softmax(block, n_rows, n_outputs);
  if (link == Link::kAscending) sort_outputs(block.scores, block.output_stride, n_rows, n_outputs);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    double* scores = block.output(output);
    if (link == Link::kExp || (link == Link::kNormal && output == 1)) {
      for (std::size_t i = 0; i < n_rows; ++i) scores[i] = portable_exp(scores[i]);
    } else if (link == Link::kLogistic) {
      for (std::size_t i = 0; i < n_rows; ++i) scores[i] = sigmoid(scores[i]).positive;
    }
  }
  for (std::size_t output = 0; output < n_outputs; ++output) {
    for (std::size_t i = 0; i < n_rows; ++i) out[i * n_outputs + output] = block.output(output)[i];
  }
}

HORNBEAM_KERNEL void select_classes(Link link, ScoreMatrix block, std::size_t n_rows,
                                    std::size_t n_classes, double* out, std::size_t out_stride) {
  const bool is_log_odds = link == Link::kSigmoid;
  double* max_scores = block.output(0);
  double best_classes[kBlockRows];
  for (std::size_t i = 0; i < n_rows; ++i)
    best_classes[i] = is_log_odds && max_scores[i] > 0 ? 1 : 0;
  for (std::size_t class_index = 1; class_index < n_classes && !is_log_odds; ++class_index) {
    for (std::size_t i = 0; i < n_rows; ++i) {
      const double score = block.output(class_index)[i];
      best_classes[i] = score > max_scores[i] ? static_cast<double>(class_index) : best_classes[i];
      max_scores[i] = score > max_scores[i] ? score : max_scores[i];
    }
  }
  for (std::size_t i = 0; i < n_rows; ++i) out[i * out_stride] = best_classes[i];
}

}  // namespace

template <SimdLevel>
LinkKernels LinkKernels::create() {
  return {hornbeam::apply_link, hornbeam::select_classes};
}
template LinkKernels LinkKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
