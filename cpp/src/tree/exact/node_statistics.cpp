#include "tree/exact/node_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "util/portable_math.hpp"
#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// Up to this many rows, targets are centered on the first row instead of on the mean, since the
/// precision suffices. This limit affects rounding, and therefore trained models.
constexpr std::size_t kMaxUncenteredRows = 64;

/// Returns the power of two that scales `total` into [2^(n_bits - 1), 2^n_bits).
double compute_scale(double total, int n_bits) {
  const std::int64_t exponent = (bit_cast<std::int64_t>(total) >> 52) - 1023;
  return bit_cast<double>((1023 + std::min<std::int64_t>(n_bits - 1 - exponent, 1000)) << 52);
}

/// Rounds each `value * scale` to an integer of at least `get_minimum(value)`.
template <class Number, class GetMinimum>
void quantize_values(const double* __restrict values, std::size_t count, double scale,
                     const GetMinimum& get_minimum, Number* __restrict output) {
  for (std::size_t i = 0; i < count; ++i) {
    const double scaled = std::max(values[i] * scale, get_minimum(values[i]));
    output[i] = static_cast<Number>((scaled + kRoundingShift<double>)-kRoundingShift<double>);
  }
}

}  // namespace

void NodeStatistics::load_node(const SplitTargets& targets, const std::uint32_t* sample_indices,
                               std::size_t n_rows) {
  const std::size_t n_targets = targets.n_targets;
  targets_ = &targets;
  sample_indices_ = sample_indices;
  quantized_30_bit_.is_current = false;
  quantized_50_bit_.is_current = false;
  has_unquantized_ = targets.n_classes == 0;
  unquantized_.n_rows = n_rows;
  unquantized_.n_sums = n_targets;
  unquantized_.n_contributions = n_targets;
  unquantized_.weights = ensure_size(weights_, n_rows);
  unquantized_.contributions = ensure_size(contributions_, n_rows * n_targets);
  unquantized_.statistic_indices = ensure_size(statistic_indices_, n_rows * n_targets);
  unquantized_.rules = targets.rules;
  unquantized_.formula =
      n_targets > 1 ? ScoreFormula::kSumOfSquares : ScoreFormula::kSingleSquaredSum;
  unquantized_.gain_factor = n_targets > 1 ? 1 / static_cast<double>(n_targets) : 1;
  target_offset_ = 0;
  if (!targets.records) return load_gradients();
  targets.packed_records ? load_packed_records() : load_records();
  targets.n_classes ? index_classes() : center_targets();
}

void NodeStatistics::load_records() {
  const std::size_t n_rows = size();
  const std::size_t n_targets = targets_->n_targets;
  const double* records = targets_->records;
  double* __restrict weights = weights_.data();
  double* __restrict values = contributions_.data();
  for (std::size_t target = 0; target < n_targets; ++target) {
    for (std::size_t i = 0; i < n_rows; ++i) {
      const double* record = records + sample_indices_[i] * (n_targets + 1);
      weights[i] = record[0];
      values[target * n_rows + i] = record[1 + target];
    }
  }
  total_weight_ = sum_unrolled<double>(n_rows, [=](std::size_t i) { return weights[i]; });
  if (targets_->n_classes == 0) return;
  for (std::size_t i = 0; i < n_rows * n_targets; ++i)
    statistic_indices_[i] = static_cast<std::int32_t>(values[i]);
}

void NodeStatistics::load_packed_records() {
  const std::size_t n_rows = size();
  std::int32_t* __restrict weights = ensure_size(integer_weights_, n_rows);
  std::uint32_t* __restrict labels = statistic_indices_.data();
  const std::uint32_t* records = targets_->packed_records;
  const std::uint32_t* indices = sample_indices_;
  for (std::size_t i = 0; i < n_rows; ++i) {
    weights[i] = static_cast<std::int32_t>(records[indices[i]] >> kClassBits);
    labels[i] = records[indices[i]] % (1 << kClassBits);
  }
}

void NodeStatistics::load_gradients() {
  const GradientView& view = targets_->gradients;
  const std::size_t n_rows = size();
  is_pure_ = true;
  for (std::size_t i = 0; i < n_rows; ++i) {
    const std::uint32_t sample_index = sample_indices_[i];
    const double weight = view.weights ? view.weights[sample_index] : 1;
    weights_[i] = view.hessians ? weight * view.hessians[sample_index] : weight;
    contributions_[i] = weight * view.gradients[sample_index];
    is_pure_ &= view.gradients[sample_index] == view.gradients[sample_indices_[0]];
  }
  total_weight_ = sum_unrolled<double>(n_rows, [&](std::size_t i) { return weights_[i]; });
  max_absolute_sum_ =
      sum_unrolled<double>(n_rows, [&](std::size_t i) { return std::abs(contributions_[i]); });
}

/// Replaces the class labels in `statistic_indices_` with statistic indices. Only classes that
/// occur in the node get a target sum, so the cost of a deep node does not depend on `n_classes`.
void NodeStatistics::index_classes() {
  const std::size_t n_classes = targets_->n_classes;
  const std::size_t n_labels = size() * targets_->n_targets;
  std::uint32_t* __restrict labels = statistic_indices_.data();
  class_statistic_indices_.resize(n_classes);
  present_classes_.clear();
  if (n_classes == 2) {
    std::size_t n_positive = 0;
    for (std::size_t i = 0; i < n_labels; ++i) n_positive += labels[i]++;
    unquantized_.n_sums = (n_positive > 0) + (n_positive < n_labels);
  } else {
    std::uint32_t* __restrict index_by_class = class_statistic_indices_.data();
    if (n_classes <= 64) {
      std::uint64_t class_mask = 0;
      for (std::size_t i = 0; i < n_labels; ++i) class_mask |= std::uint64_t{1} << labels[i];
      for (; class_mask != 0; class_mask &= class_mask - 1)
        present_classes_.push_back(__builtin_ctzll(class_mask));
    } else {
      for (std::size_t i = 0; i < n_labels; ++i) {
        if (std::exchange(index_by_class[labels[i]], 1) == 0) present_classes_.push_back(labels[i]);
      }
      std::sort(present_classes_.begin(), present_classes_.end());
    }
    for (std::uint32_t i = 0; i < present_classes_.size(); ++i)
      index_by_class[present_classes_[i]] = 1 + i;
    for (std::size_t i = 0; i < n_labels; ++i) labels[i] = index_by_class[labels[i]];
    for (const std::uint32_t label : present_classes_) index_by_class[label] = 0;
    unquantized_.n_sums = present_classes_.size();
  }
  is_pure_ = unquantized_.n_sums == targets_->n_targets;
  constexpr double kBitsPerNat = 1.4426950408889634;
  if (targets_->criterion == Criterion::kEntropy) {
    unquantized_.formula = ScoreFormula::kEntropy;
    unquantized_.gain_factor *= kBitsPerNat;
  } else if (unquantized_.n_sums == 2) {
    // With two classes, the Gini impurity is twice the variance of the second class's indicator.
    unquantized_.n_sums = 1;
    unquantized_.gain_factor = 2;
  } else {
    unquantized_.formula = ScoreFormula::kSumOfSquares;
  }
}

template <class Number>
void NodeStatistics::compute_class_contributions(const Number* __restrict weights,
                                                 Number* __restrict contributions) const {
  const std::size_t n_rows = size();
  const std::uint32_t* indices = statistic_indices_.data();
  if (unquantized_.formula == ScoreFormula::kSingleSquaredSum) {
    for (std::size_t i = 0; i < n_rows; ++i)
      contributions[i] = weights[i] * static_cast<std::int32_t>(indices[i] - 1);
  } else {
    for (std::size_t target = 0; target < unquantized_.n_contributions; ++target)
      std::copy_n(weights, n_rows, contributions + target * n_rows);
  }
}

const RowContributions<double>& NodeStatistics::get_unquantized() {
  if (std::exchange(has_unquantized_, true)) return unquantized_;
  if (targets_->packed_records) std::copy_n(integer_weights_.data(), size(), weights_.data());
  compute_class_contributions(weights_.data(), contributions_.data());
  return unquantized_;
}

/// Replaces the regression targets in `contributions_` with weighted, centered targets. The Poisson
/// deviance is not invariant to a shift, so its targets are not centered.
void NodeStatistics::center_targets() {
  const std::size_t n_rows = size();
  const double* weights = weights_.data();
  const bool is_poisson = targets_->criterion == Criterion::kPoisson;
  if (is_poisson) unquantized_.formula = ScoreFormula::kPoisson;
  is_pure_ = true;
  max_absolute_sum_ = 0;
  for (std::size_t target = targets_->n_targets; target-- > 0;) {
    double* values = &contributions_[target * n_rows];
    const double first_value = values[0];
    is_pure_ = is_pure_ &&
               std::all_of(values, values + n_rows, [=](double y) { return y == first_value; });
    double offset = is_poisson ? 0 : first_value;
    if (!is_poisson && n_rows > kMaxUncenteredRows) {
      const auto compute_deviation = [=](std::size_t i) {
        return weights[i] * (values[i] - first_value);
      };
      offset += sum_unrolled<double>(n_rows, compute_deviation) / total_weight_;
    }
    for (std::size_t i = 0; i < n_rows; ++i) values[i] = weights[i] * (values[i] - offset);
    const auto absolute_sum =
        sum_unrolled<double>(n_rows, [=](std::size_t i) { return std::abs(values[i]); });
    max_absolute_sum_ = std::max(max_absolute_sum_, absolute_sum);
    if (unquantized_.formula != ScoreFormula::kSingleSquaredSum)
      std::fill_n(&statistic_indices_[target * n_rows], n_rows, 1 + target);
    target_offset_ = offset;
  }
}

template <class Number>
const RowContributions<Number>& NodeStatistics::quantize(QuantizedBuffer<Number>& buffer) {
  if (std::exchange(buffer.is_current, true)) return buffer.view;
  constexpr int kTotalBits = sizeof(Number) == 4 ? 30 : 50;
  const RowContributions<double>& source = unquantized_;
  const std::size_t n_rows = size();
  const std::size_t n_values = n_rows * source.n_contributions;
  Number* weights = ensure_size(buffer.storage, n_rows + n_values + source.n_sums + 2);
  Number* contributions = weights + n_rows;
  Number* totals = contributions + n_values;
  const bool is_classification = targets_->n_classes > 0;
  const double weight_scale =
      targets_->packed_records ? 1 : compute_scale(total_weight_, kTotalBits);
  const double scale =
      is_classification ? weight_scale : compute_scale(max_absolute_sum_, kTotalBits);
  // An L2 term of this size already dominates every sum, and a larger one could overflow a float.
  constexpr double kMaxScaledL2 = 1e30;
  const SplitRules rules{std::min(source.rules.l2 * weight_scale, kMaxScaledL2),
                         source.rules.min_hessian * weight_scale, source.rules.min_samples_leaf,
                         source.rules.l1 * scale};
  buffer.view = {n_rows,
                 source.n_contributions,
                 source.n_sums,
                 source.formula,
                 weights,
                 contributions,
                 source.statistic_indices,
                 totals,
                 rules,
                 weight_scale,
                 scale,
                 source.gain_factor,
                 is_classification && source.n_contributions == 1};

  if (targets_->packed_records) {
    std::copy_n(integer_weights_.data(), n_rows, weights);
  } else {
    // The scans detect an occupied bin by its weight, so even a Hessian of 0 is rounded up to 1.
    quantize_values(source.weights, n_rows, weight_scale, [](double) { return 1.0; }, weights);
  }
  if (is_classification) {
    compute_class_contributions(weights, contributions);
  } else if (source.formula == ScoreFormula::kPoisson) {
    const auto get_poisson_minimum = [](double value) { return value > 0 ? 1.0 : 0.0; };
    quantize_values(source.contributions, n_values, scale, get_poisson_minimum, contributions);
  } else {
    quantize_values(
        source.contributions, n_values, scale, [](double) { return -HUGE_VAL; }, contributions);
  }
  totals[0] = sum_unrolled<Number>(n_rows, [=](std::size_t i) { return weights[i]; });
  if (source.formula == ScoreFormula::kSingleSquaredSum) {
    totals[1] = sum_unrolled<Number>(n_rows, [=](std::size_t i) { return contributions[i]; });
  } else {
    std::fill_n(totals + 1, source.n_sums, 0);
    for (std::size_t i = 0; i < n_values; ++i)
      totals[source.statistic_indices[i]] += contributions[i];
  }
  totals[1 + source.n_sums] = static_cast<Number>(n_rows);
  return buffer.view;
}

template const RowContributions<std::int32_t>& NodeStatistics::quantize(
    QuantizedBuffer<std::int32_t>&);
template const RowContributions<double>& NodeStatistics::quantize(QuantizedBuffer<double>&);

/// The impurity equals the gain of a split that gives each row its own leaf.
double NodeStatistics::compute_impurity() {
  const RowContributions<double>& node = get_50_bit();
  const std::size_t n_rows = size();
  const double weight = node.totals[0];
  double score = 0;
  for (std::size_t i = 0; i < n_rows * node.n_contributions; ++i) {
    const double contribution = node.contributions[i];
    const double value = contribution / node.weights[i % n_rows];
    if (node.formula < ScoreFormula::kEntropy) {
      score += contribution * value;
    } else if (contribution > 0) {
      score += contribution * portable_log(value * weight / node.totals[node.statistic_indices[i]]);
    }
  }
  if (node.formula >= ScoreFormula::kEntropy) return node.convert_score_to_gain(score);
  for (std::size_t i = 1; i <= node.n_sums; ++i) score -= node.totals[i] * node.totals[i] / weight;
  return std::max(node.convert_score_to_gain(score * weight), 0.0);
}

double NodeStatistics::estimate_null_gain() {
  const RowContributions<double>& node = get_50_bit();
  const std::size_t n_rows = size();
  const bool is_logarithmic = node.formula >= ScoreFormula::kEntropy;
  const auto get_mean = [&](std::size_t index) { return node.totals[index] / node.totals[0]; };
  // To second order, a target sum adds its curvature times its squared residual to the gain.
  const auto get_curvature = [&](std::size_t index) {
    return !is_logarithmic ? 1 : get_mean(index) > 0 ? 0.5 / get_mean(index) : 0;
  };
  const double squared_weights = sum_unrolled<double>(
      n_rows, [&](std::size_t i) { return node.weights[i] * node.weights[i]; });
  double total = 0;
  for (std::size_t i = 1; i <= node.n_sums; ++i)
    total += get_curvature(i) * get_mean(i) * get_mean(i) * squared_weights;
  for (std::size_t offset = 0; offset < n_rows * node.n_contributions; offset += n_rows) {
    for (std::size_t i = 0; i < n_rows; ++i) {
      const std::size_t index =
          node.formula == ScoreFormula::kSingleSquaredSum ? 1 : node.statistic_indices[offset + i];
      const double value = node.contributions[offset + i];
      total += get_curvature(index) * value * (value - 2 * node.weights[i] * get_mean(index));
    }
  }
  const double factor = node.gain_factor / node.contribution_scale / node.totals[0];
  if (!is_logarithmic) return total * factor * (node.weight_scale / node.contribution_scale);
  // The second-order estimate is too low for large residuals, such as those of single-row leaves.
  return std::max(total * factor, compute_impurity() / static_cast<double>(n_rows));
}

}  // namespace hornbeam
