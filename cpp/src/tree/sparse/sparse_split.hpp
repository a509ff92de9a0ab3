// The parts of the sparse split search that gradient boosting and CART share: converting the best
// threshold of a sparse column to a Split, and sampling the sparse columns.
#pragma once

#include "data/binning/binned_table.hpp"
#include "tree/split.hpp"

namespace hornbeam {

/// The `last_left_bin` of a split that sends only the missing values right.
constexpr std::uint32_t kAllValuesLeft = UINT32_MAX;

struct SparseCandidate {
  double gain = kNoGain;
  std::uint32_t sparse_index = 0;  ///< The index of the column among the sparse columns.
  std::uint32_t last_left_bin = 0;
  bool missing_left = false;
};

/// `node_entries` are the ascending entries of the column that are in the node. The threshold is
/// the midpoint of the nearest values on its two sides, where zero always counts as a value.
Split make_sparse_split(const BinnedTable& table, const SparseCandidate& candidate,
                        const std::vector<std::uint32_t>& node_entries);

/// Returns a uniform value in [0, 1). Feature sampling selects the columns with the lowest values.
inline double draw_sampling_value(RandomKey key, std::size_t sparse_index) {
  return key[sparse_index].draw_uniform();
}

}  // namespace hornbeam
