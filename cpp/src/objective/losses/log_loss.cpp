// Log loss for binary, multilabel and multiclass classification, and under the name cross-entropy
// for fractional targets. The scores are log-odds, or the inputs of a softmax if there are more
// than two classes.
#include "objective/objective.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// A class without rows, which is common in multilabel data, counts as half a row.
double compute_log_frequency(double frequency, const Examples& examples) {
  return portable_log(std::isnormal(frequency) ? frequency
                                               : 0.5 / static_cast<double>(examples.global_size()));
}

/// A row of a rare class adds about its weight to the Hessian of a leaf. If a class has much
/// smaller weights than the others, unscaled automatic regularization would dominate its Hessians.
/// Returns the scale for each class, given the mean weight of its rows.
std::vector<double> compute_typical_hessians(const std::vector<WeightedMean>& class_weights,
                                             const Examples& examples) {
  const double reference_weight = compute_regularization_unit(examples) / kMaxWeightRatio;
  std::vector<double> hessians;
  for (const WeightedMean& mean : class_weights)
    hessians.push_back(mean.sum > 0 ? std::min(1.0, mean.value() / reference_weight) : 1);
  return hessians;
}

/// A target y counts as a fraction y of a positive row, and 1 - y of a negative row.
LossOutput initialize_binary_output(const OutputTarget& target, const LossParams&) {
  const Examples& examples = target.examples;
  struct ClassSums {
    double totals[2];
    WeightedMean row_weights[2];
  };
  const auto add_sample = [&](ClassSums& sums, std::size_t i) {
    const double y = target.get_target(i);
    const double fractions[] = {1 - y, y};
    for (std::size_t k = 0; k < 2; ++k) {
      const double weight = fractions[k] * examples.weight(i);
      sums.totals[k] += weight;
      sums.row_weights[k].add(weight, fractions[k]);
    }
  };
  const auto [totals, row_weights] =
      examples.distribution.reduce_in_global_order(examples.size(), ClassSums{}, add_sample);
  const double total_weight = totals[0] + totals[1];
  LossOutput output{compute_log_frequency(totals[1] / total_weight, examples) -
                    compute_log_frequency(totals[0] / total_weight, examples)};
  const std::vector<double> hessians =
      compute_typical_hessians({row_weights[0], row_weights[1]}, examples);
  output.typical_hessian = std::min(hessians[0], hessians[1]);
  return output;
}

std::vector<LossOutput> initialize_softmax_outputs(const Examples& examples,
                                                   std::size_t n_classes) {
  const std::vector<double> frequencies = summarize_target(examples, n_classes).means;
  std::vector<WeightedMean> class_weights(n_classes);
  if (examples.table.weights) {
    examples.distribution.scan_in_global_order(
        examples.size(), class_weights, [&](std::size_t i, std::size_t) {
          class_weights[static_cast<std::size_t>(examples.target(i))].add(examples.weight(i), 1);
        });
  }
  const std::vector<double> hessians = compute_typical_hessians(class_weights, examples);
  std::vector<LossOutput> outputs(n_classes);
  for (std::size_t k = 0; k < n_classes; ++k) {
    outputs[k].base_score = compute_log_frequency(frequencies[k], examples);
    outputs[k].typical_hessian = hessians[k];
  }
  return outputs;
}

LossDescriptor describe_binary_log_loss(const char* name, LossTask task) {
  LossDescriptor loss(name, task);
  loss.max_step = kMaxLogOddsStep;
  loss.has_bounded_gradients = true;
  loss.base_score_method = BaseScoreMethod::kClosedForm;
  loss.not_distributable_reason = nullptr;
  loss.initialize_output = initialize_binary_output;
  loss.select_kernels = select_default_kernels<BoostingLoss::kLogLoss>;
  return loss;
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kLogLoss>() {
  LossDescriptor loss = describe_binary_log_loss("log_loss", LossTask::kClassification);
  loss.link = Link::kSigmoid;
  loss.is_replaceable_by_custom_loss = true;
  loss.initialize_coupled_outputs = initialize_softmax_outputs;
  loss.select_kernels = [](const LossParams&, Link link) {
    return get_loss_kernels<BoostingLoss::kLogLoss>(link == Link::kSoftmax ? 1 : 0);
  };
  return loss;
}

template <>
LossDescriptor describe_loss<BoostingLoss::kCrossEntropy>() {
  LossDescriptor loss = describe_binary_log_loss("cross_entropy", LossTask::kRegression);
  loss.link = Link::kLogistic;
  loss.target_range = {0, 1};
  return loss;
}

}  // namespace hornbeam
