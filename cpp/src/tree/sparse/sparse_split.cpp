#include "tree/sparse/sparse_split.hpp"

#include <algorithm>
#include <cmath>

namespace hornbeam {

Split make_sparse_split(const BinnedTable& table, const SparseCandidate& candidate,
                        const std::vector<std::uint32_t>& node_entries) {
  const SparseColumns& sparse = table.sparse();
  const SparseColumns::ColumnExtent& extent = sparse[candidate.sparse_index];
  const auto find_first_above = [&](std::uint32_t bin) {
    return std::partition_point(node_entries.begin(), node_entries.end(),
                                [&](std::uint32_t entry) { return sparse.bin(entry) <= bin; });
  };
  const auto read_value = [&](std::uint32_t entry) {
    return table.read_value(extent.column, sparse.sample_index(entry));
  };
  // The entries are ordered as missing values, left values and right values.
  const auto first_left = find_first_above(kMissingBin);
  const auto first_right = find_first_above(candidate.last_left_bin);
  const bool has_right_values = first_right != node_entries.end();
  const bool zero_goes_left = extent.zero_bin <= candidate.last_left_bin;
  double max_left = first_left != first_right ? read_value(first_right[-1]) : -HUGE_VAL;
  double min_right = has_right_values ? read_value(*first_right) : HUGE_VAL;

  NonDefaultRows non_default{{}, !zero_goes_left};
  const auto add_rows = [&](auto entry, auto end) {
    for (; entry != end; ++entry) non_default.sample_indices.push_back(sparse.sample_index(*entry));
  };
  if (zero_goes_left) {
    max_left = std::max(max_left, 0.0);
    add_rows(first_right, node_entries.end());
  } else {
    min_right = std::min(min_right, 0.0);
    add_rows(first_left, first_right);
  }
  if (candidate.missing_left == non_default.go_left) add_rows(node_entries.begin(), first_left);

  const MissingSide missing = first_left == node_entries.begin() ? MissingSide::kUnseen
                              : candidate.missing_left           ? MissingSide::kLeft
                                                                 : MissingSide::kRight;
  const double threshold =
      zero_goes_left && !has_right_values ? HUGE_VAL : compute_midpoint_edge(max_left, min_right);
  const BinCondition condition{extent.column, candidate.last_left_bin, missing};
  return {candidate.gain, 0, threshold, condition,
          std::make_shared<const SplitPayload>(std::move(non_default))};
}

}  // namespace hornbeam
