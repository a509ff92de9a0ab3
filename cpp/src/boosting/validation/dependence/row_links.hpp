// Represents dependence between rows as pairs, or links. It measures how closely the targets of
// paired rows agree, and merges the pairs into groups.
#pragma once

#include <utility>
#include <vector>

#include "data/examples.hpp"

namespace hornbeam {

/// The minimum number of repeated rows that counts as dependence, in a table of any size.
constexpr std::size_t kMinLinkCount = 5;

/// The minimum result of `compute_equality` at which paired rows are considered to have the same
/// target.
constexpr double kMinEquality = 0.8;

/// Two indices into the examples.
using RowPair = std::pair<std::uint32_t, std::uint32_t>;

/// Pairs each row with the previous row that has the same key. Keys that more than
/// `max_group_size` rows share are skipped.
std::vector<RowPair> pair_equal_keys(const std::vector<std::uint64_t>& keys,
                                     std::size_t max_group_size);

/// Compares the targets of paired rows with those of random pairs.
class TargetAgreement {
 public:
  TargetAgreement(const Examples& examples, bool has_classes);

  /// Returns 1 if the targets of every pair are equal, and 0 if they are equal only as often as in
  /// random pairs.
  double compute_equality(const std::vector<RowPair>& pairs) const;
  /// Returns the intraclass correlation, with outliers clipped. For classes, it equals
  /// `compute_equality`.
  double compute_correlation(const std::vector<RowPair>& pairs) const;
  /// Returns the standard error of `compute_correlation` under the null hypothesis of independent
  /// rows.
  double compute_standard_error(const std::vector<RowPair>& pairs) const;
  /// Returns the effective sample size of `count` rows or pairs, which class imbalance reduces.
  double compute_effective_count(std::size_t count) const {
    return static_cast<double>(count) * random_pairs_.mismatch_rate;
  }

 private:
  struct Distance {
    double mismatch_rate = 0;
    double squared_difference = 0;
  };

  Distance compute_mean_distance(const std::vector<RowPair>& pairs) const;

  const Examples& examples_;
  bool has_classes_;
  std::vector<double> scales_;  // For each target, the mean absolute difference of random pairs.
  Distance random_pairs_;
};

/// Finds the connected components of linked rows with a union-find structure.
class RowGroups {
 public:
  explicit RowGroups(std::size_t row_count);

  /// Skips any pair that would make a group larger than `max_group_size`.
  void link_pairs(const std::vector<RowPair>& pairs, std::size_t max_group_size);
  /// Returns, for each row, a randomly chosen row that represents its group. Choosing the first row
  /// instead would concentrate the large groups in the earliest time blocks.
  std::vector<std::uint32_t> choose_representatives();
  std::size_t get_group_count() const { return group_count_; }

 private:
  std::uint32_t find_root(std::uint32_t index);

  std::vector<std::uint32_t> parents_;
  std::vector<std::uint32_t> sizes_;
  std::size_t group_count_;
};

}  // namespace hornbeam
