// Gathers the weights and targets of one node's rows into contiguous arrays, in one representation
// for all split criteria.
//
// A *target sum* is a total that a criterion reads besides the weight: the weighted sum of a target
// or gradient, or the weight of a class. Gini with two classes needs only one. A row has one
// *contribution* per target, which it adds to one target sum. The *statistics* of a set of rows are
// its weight (index 0), its target sums (from index 1) and, if `min_samples_leaf` > 1, its size.
//
// The scans read fixed-point values, whose totals do not depend on the order of addition. Each node
// has its own scale, so an outlier does not reduce the precision in other nodes.
#pragma once

#include <cstdint>
#include <vector>

#include "hornbeam/training.hpp"
#include "hornbeam/tree_options.hpp"
#include "tree/quantized_gradients.hpp"
#include "tree/split.hpp"

namespace hornbeam {

constexpr int kClassBits = 14;
static_assert(kMaxClasses <= 1 << kClassBits);

/// The targets that a tree is fitted to, and its split criterion.
struct SplitTargets {
  Criterion criterion = Criterion::kSquaredError;
  std::size_t n_targets = 1;
  std::size_t n_classes = 0;  ///< Summed over all targets; 0 for regression.
  /// One *record* per sample: its weight, followed by its targets. Class indices are unique across
  /// the targets.
  const double* records = nullptr;
  /// An optional copy of `records` for one classification target with integer weights, as
  /// `weight << kClassBits | class_index`. The weights total less than 2^30 and are not rescaled.
  const std::uint32_t* packed_records = nullptr;
  GradientView gradients;  ///< Replaces `records` in gradient boosting.
  SplitRules rules;

  const double* get_record(std::size_t sample_index) const {
    return records + sample_index * (n_targets + 1);
  }
};

enum class ScoreFormula : std::uint8_t {
  kSingleSquaredSum,  ///< Squared error, Gini or Newton gain, with one target sum.
  kSumOfSquares,      ///< The same with several target sums.
  kEntropy,
  kPoisson,  ///< The formula of entropy, but each child must have positive target sums.
};

/// A view of the weights and contributions of a node's rows, and of their totals.
template <class Number>
struct RowContributions {
  std::size_t n_rows = 0;
  std::size_t n_contributions = 1;  ///< Per row.
  std::size_t n_sums = 1;
  ScoreFormula formula = ScoreFormula::kSingleSquaredSum;
  const Number* weights = nullptr;
  const Number* contributions = nullptr;  ///< By target, then by row.
  /// The statistic that each contribution is added to. It is unused with `kSingleSquaredSum`.
  const std::uint32_t* statistic_indices = nullptr;
  const Number* totals = nullptr;  ///< By statistic index.
  SplitRules rules;
  double weight_scale = 1;  ///< The fixed-point value of a weight of 1.
  double contribution_scale = 1;
  double gain_factor = 1;
  bool is_weight_redundant = false;  ///< If true, the target sums add up to the weight.

  bool has_row_counts() const { return rules.min_samples_leaf > 1; }
  std::size_t n_statistics() const { return 1 + n_sums + has_row_counts(); }

  /// Calls `visit(statistic_index, value)` for each statistic that `row` adds to.
  template <class Visit>
  void for_each_contribution(std::size_t row, const Visit& visit) const {
    visit(0, weights[row]);
    if (formula == ScoreFormula::kSingleSquaredSum) {
      visit(1, contributions[row]);
    } else {
      for (std::size_t i = row; i < n_rows * n_contributions; i += n_rows)
        visit(statistic_indices[i], contributions[i]);
    }
    if (has_row_counts()) visit(1 + n_sums, 1);
  }

  /// Converts a score of `SplitScorer` to a gain on the original scale of the weights and targets.
  double convert_score_to_gain(double score) const {
    if (formula >= ScoreFormula::kEntropy) return score * gain_factor / contribution_scale;
    const auto weight = static_cast<double>(totals[0]);
    const double sum = soft_threshold(static_cast<double>(totals[1]), rules.l1);
    const double penalty = rules.l2 > 0 ? sum * sum * (rules.l2 / (weight + rules.l2)) : 0;
    const double gain = (score - penalty) / (weight + 2 * rules.l2);
    return gain < 0 ? kNoGain
                    : gain * gain_factor * (weight_scale / contribution_scale) / contribution_scale;
  }
};

class NodeStatistics {
 public:
  /// `targets` and `sample_indices` must remain valid and unchanged until the next call.
  void load_node(const SplitTargets& targets, const std::uint32_t* sample_indices,
                 std::size_t n_rows);

  const SplitTargets& targets() const { return *targets_; }
  const std::uint32_t* sample_indices() const { return sample_indices_; }
  std::size_t size() const { return unquantized_.n_rows; }
  /// Whether all rows have the same targets. If so, the methods below must not be called.
  bool is_pure() const { return is_pure_; }

  /// Returns the floating-point values, without `totals`.
  const RowContributions<double>& get_unquantized();
  /// These return fixed-point values whose totals have 30 or 50 bits, computed on first use.
  const RowContributions<std::int32_t>& get_30_bit() { return quantize(quantized_30_bit_); }
  const RowContributions<double>& get_50_bit() { return quantize(quantized_50_bit_); }
  /// The value that was subtracted from the first target to center it.
  double target_offset() const { return target_offset_; }

  /// Returns the impurity times the node's weight. Absolute error is not supported.
  double compute_impurity();
  /// Returns the expected gain per degree of freedom of a split that is independent of the targets.
  /// Absolute error is not supported.
  double estimate_null_gain();

 private:
  template <class Number>
  struct QuantizedBuffer {
    RowContributions<Number> view;
    Buffer<Number> storage;
    bool is_current = false;
  };

  void load_gradients();
  void load_records();
  void load_packed_records();
  void index_classes();
  void center_targets();
  template <class Number>
  void compute_class_contributions(const Number* weights, Number* contributions) const;
  template <class Number>
  const RowContributions<Number>& quantize(QuantizedBuffer<Number>& buffer);

  const SplitTargets* targets_ = nullptr;
  const std::uint32_t* sample_indices_ = nullptr;
  bool is_pure_ = false;
  bool has_unquantized_ = false;  // For classification, the values are computed on first use.
  RowContributions<double> unquantized_;
  double total_weight_ = 0;
  double max_absolute_sum_ = 0;  // Bounds every target sum of every subset of the rows.
  double target_offset_ = 0;
  Buffer<double> weights_, contributions_;
  Buffer<std::int32_t> integer_weights_;
  Buffer<std::uint32_t> statistic_indices_;
  std::vector<std::uint32_t> present_classes_;
  std::vector<std::uint32_t> class_statistic_indices_;  // All zero between calls.
  QuantizedBuffer<std::int32_t> quantized_30_bit_;
  QuantizedBuffer<double> quantized_50_bit_;
};

}  // namespace hornbeam
