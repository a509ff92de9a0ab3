#include "tree/driver/zero_gain_search.hpp"

#include <algorithm>

namespace hornbeam {
namespace {

/// If the root is not balanced, its descendants are tested only in tables within these limits. In
/// other tables some split nearly always has a positive gain, so the test would only cost time.
constexpr std::size_t kMaxDiscreteBinCount = 33;
constexpr std::size_t kMaxDiscreteColumnCount = 64;
/// A root's gain is negligible below this fraction of the highest gain of a single row.
constexpr double kNegligibleGainFraction = 0.01;
/// A balanced column has at most this fraction of the gain that is expected under independence.
constexpr double kMaxNullGainFraction = 0.05;
/// An interaction needs this many columns.
constexpr std::size_t kMinBalancedColumnCount = 2;
constexpr std::size_t kMaxTestedColumnCount = 8;
/// The fixed-point value of a statistic's maximum magnitude.
constexpr double kFixedPointScale = 0x1p30;

}  // namespace

/// The sums of one bin, in fixed point so that they do not depend on the order of the rows.
struct ZeroGainSearch::BinTotals {
  std::int64_t gradient = 0;
  std::int64_t squared_gradient = 0;
  std::int64_t hessian = 0;
  std::int64_t row_count = 0;

  void operator+=(const BinTotals& other) {
    gradient += other.gradient;
    squared_gradient += other.squared_gradient;
    hessian += other.hessian;
    row_count += other.row_count;
  }
};

/// Nodes that get the same split: one node, or a level of a symmetric tree. Their totals for a
/// column are indexed by node, then channel, then bin.
struct ZeroGainSearch::Candidate {
  std::vector<NodeId> nodes;
  RandomKey key;
  std::vector<std::uint32_t> untested_columns = {};  // The last is tested next.
  std::size_t balanced_column_count = 0;
  Split split = {};
};

ZeroGainSearch::ZeroGainSearch(const BinnedTable& table, const NewtonParams& params,
                               const RowPartition& partition)
    : table_(table),
      params_(params),
      partition_(partition),
      is_discrete_table_(table.sparse().size() == 0 &&
                         table.splittable_columns().size() <= kMaxDiscreteColumnCount) {
  const std::vector<std::int8_t>& monotone_signs = params.splitter.monotone_signs;
  for (const std::uint32_t column : table.splittable_columns()) {
    is_discrete_table_ &= table.bin_mapper(column).n_bins() <= kMaxDiscreteBinCount;
    if (table.columns().has_column(column) &&
        (monotone_signs.empty() || monotone_signs[column] == 0))
      columns_.push_back(column);
  }
}

void ZeroGainSearch::start_tree(const TreeTask& task, PerStatistic<double> max_magnitudes) {
  task_ = task;
  max_magnitudes_ = max_magnitudes;
  is_root_balanced_ = false;
}

bool ZeroGainSearch::is_eligible(const GrowingTree& tree, NodeId node) const {
  if (tree[node].depth + std::size_t{2} > params_.max_depth) return false;
  if (node != kRoot) return !tree[node].split && (is_discrete_table_ || is_root_balanced_);
  // A small residual main effect must not prevent the search for an interaction.
  const double max_row_gain =
      max_magnitudes_.gradient / max_magnitudes_.hessian * max_magnitudes_.gradient;
  return tree[kRoot].split.gain < kNegligibleGainFraction * max_row_gain;
}

std::vector<ZeroGainSearch::Candidate> ZeroGainSearch::make_candidates(
    const GrowingTree& tree, const std::vector<NodeId>& nodes) const {
  std::vector<Candidate> candidates;
  const bool is_symmetric = params_.growth == Growth::kSymmetric;
  for (const NodeId node : nodes) {
    if (!is_eligible(tree, node)) continue;
    const RandomKey key =
        is_symmetric ? tree[kRoot].key[kLevelStream][tree[node].depth] : tree[node].key;
    if (!is_symmetric || candidates.empty()) candidates.push_back({{}, key[kThresholdStream]});
    candidates.back().nodes.push_back(node);
  }
  if (candidates.empty()) return candidates;

  std::vector<NodeId> parents(tree.size());
  for (NodeId node = 0; node < tree.size(); ++node) {
    const Range children = tree[node].children();
    std::fill_n(&parents[children.begin], children.size(), node);
  }
  for (Candidate& candidate : candidates) {
    const FeatureSet* allowed_features = tree[candidate.nodes[0]].allowed_features;
    std::vector<std::uint32_t>& columns = candidate.untested_columns;
    for (const std::uint32_t index : make_random_permutation(columns_.size(), candidate.key[0])) {
      if (!allowed_features || (*allowed_features)[columns_[index]])
        columns.push_back(columns_[index]);
    }
    // Columns on the path are tested last, since an interaction needs a split on each factor.
    for (NodeId node = candidate.nodes[0]; node != kRoot;) {
      node = parents[node];
      std::stable_partition(columns.begin(), columns.end(), [&](std::uint32_t column) {
        return column == tree[node].split.condition.column;
      });
    }
    if (columns.size() > kMaxTestedColumnCount)
      columns.erase(columns.begin(), columns.end() - kMaxTestedColumnCount);
  }
  return candidates;
}

void ZeroGainSearch::accumulate_bins(NodeId node, std::uint32_t column, BinTotals* totals) const {
  const std::uint8_t* bins = table_.columns()[column];
  const double gradient_factor = 1 / max_magnitudes_.gradient;
  const double hessian_factor = 1 / max_magnitudes_.hessian;
  const auto quantize = [](double x) { return static_cast<std::int64_t>(x * kFixedPointScale); };
  for (std::size_t channel = 0; channel < params_.n_channels; ++channel) {
    const GradientView rows = task_.gradients.get_channel(channel, table_.n_rows());
    for (std::size_t row_block = 0; row_block < partition_.n_row_blocks(); ++row_block) {
      for (const std::uint32_t row : partition_.get_rows(node, row_block)) {
        const double weight = rows.weights ? rows.weights[row] : 1;
        const double gradient = weight * gradient_factor * rows.gradients[row];
        const double hessian = weight * hessian_factor * (rows.hessians ? rows.hessians[row] : 1);
        totals[bins[row]] +=
            {quantize(gradient), quantize(gradient * gradient), quantize(hessian), 1};
      }
    }
    totals += table_.bin_mapper(column).n_bins();
  }
}

/// Returns a random split among those that give some node two valid children, or an empty split if
/// there is none.
Split ZeroGainSearch::draw_split(const Candidate& candidate, const BinTotals* totals) const {
  const std::uint32_t column = candidate.untested_columns.back();
  const std::uint32_t bin_count = table_.bin_mapper(column).n_bins();
  const double min_hessian = task_.rules.min_hessian / max_magnitudes_.hessian * kFixedPointScale;
  const auto is_valid_child = [&](std::int64_t row_count, std::int64_t hessian) {
    return static_cast<double>(row_count) >= task_.rules.min_samples_leaf &&
           static_cast<double>(hessian) >= min_hessian;
  };
  std::vector<std::int64_t> row_counts(bin_count);
  std::vector<std::uint32_t> valid_bins;
  for (std::size_t i = 0; i < candidate.nodes.size() * params_.n_channels; ++i) {
    const BinTotals* bins = totals + i * bin_count;
    BinTotals node_totals;
    for (std::uint32_t bin = 0; bin < bin_count; ++bin) node_totals += bins[bin];
    row_counts[kMissingBin] += bins[kMissingBin].row_count;
    BinTotals left;
    for (std::uint32_t bin = 1; bin < bin_count; ++bin) {
      if (bins[bin].row_count == 0) continue;
      row_counts[bin] += bins[bin].row_count;
      left += bins[bin];
      if (is_valid_child(left.row_count, left.hessian) &&
          is_valid_child(node_totals.row_count - left.row_count,
                         node_totals.hessian - left.hessian))
        valid_bins.push_back(bin);
    }
  }
  if (valid_bins.empty()) return {};
  std::sort(valid_bins.begin(), valid_bins.end());
  const std::uint32_t last_left_bin = valid_bins[candidate.key[1].draw_below(valid_bins.size())];

  if (table_.is_categorical(column)) {
    std::vector<CategoryGroup> groups(2);
    for (std::uint32_t bin = 0; bin < bin_count; ++bin) {
      if (row_counts[bin] == 0) continue;
      CategoryGroup& group = groups[bin == kMissingBin || bin > last_left_bin];
      group.categories.push_back(bin);
      if (bin != kMissingBin) group.present_weight += static_cast<double>(row_counts[bin]);
    }
    return make_multiway_split(column, groups, 0);
  }
  const bool has_missing = params_.growth == Growth::kSymmetric ? table_.has_missing(column)
                                                                : row_counts[kMissingBin] > 0;
  return {0,
          0,
          table_.bin_mapper(column).compute_threshold(last_left_bin, last_left_bin + 1),
          {column, last_left_bin, has_missing ? MissingSide::kRight : MissingSide::kUnseen},
          {}};
}

void ZeroGainSearch::test_column(Candidate& candidate, const BinTotals* totals) const {
  const std::uint32_t bin_count = table_.bin_mapper(candidate.untested_columns.back()).n_bins();
  double gain = 0;
  double null_gain = 0;
  bool is_constant_column = true;
  for (std::size_t i = 0; i < candidate.nodes.size() * params_.n_channels; ++i) {
    const BinTotals* bins = totals + i * bin_count;
    BinTotals node_totals;
    for (std::uint32_t bin = 0; bin < bin_count; ++bin) node_totals += bins[bin];
    const auto gradient = static_cast<double>(node_totals.gradient);
    const auto hessian = static_cast<double>(node_totals.hessian);
    double degrees_of_freedom = -1;
    for (const BinTotals* bin = bins; bin != bins + bin_count; ++bin) {
      if (bin->hessian == 0) continue;
      const auto bin_hessian = static_cast<double>(bin->hessian);
      const double deviation =
          static_cast<double>(bin->gradient) - gradient / hessian * bin_hessian;
      gain += deviation * deviation / bin_hessian;
      ++degrees_of_freedom;
    }
    if (degrees_of_freedom <= 0) continue;
    is_constant_column = false;
    // A bound on the rounding errors is subtracted, so that equal gradients have no variation.
    const double variation =
        static_cast<double>(node_totals.squared_gradient - 4 * node_totals.row_count) *
            kFixedPointScale -
        gradient * gradient / static_cast<double>(node_totals.row_count);
    null_gain += degrees_of_freedom * std::max(variation, 0.0) / hessian;
  }
  const bool is_balanced = gain < kMaxNullGainFraction * null_gain;
  if (is_balanced && !candidate.split) candidate.split = draw_split(candidate, totals);
  candidate.balanced_column_count += is_balanced;
  candidate.untested_columns.pop_back();
  const bool is_rejected = !is_balanced && !is_constant_column;
  if (is_rejected) candidate.split = {};
  if (is_rejected ||
      (candidate.split && candidate.balanced_column_count >= kMinBalancedColumnCount))
    candidate.untested_columns.clear();
}

void ZeroGainSearch::split_balanced_nodes(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                          Executor& executor) {
  if (columns_.size() < kMinBalancedColumnCount || task_.min_gain > 0 ||
      !(max_magnitudes_.gradient > 0 && max_magnitudes_.hessian > 0))
    return;
  std::vector<Candidate> candidates = make_candidates(tree, nodes);
  // Each iteration tests one column of every candidate, with one all-reduce.
  while (true) {
    std::vector<Candidate*> pending;
    std::vector<std::size_t> offsets{0};
    for (Candidate& candidate : candidates) {
      if (candidate.untested_columns.empty()) continue;
      pending.push_back(&candidate);
      offsets.push_back(offsets.back() +
                        candidate.nodes.size() * params_.n_channels *
                            table_.bin_mapper(candidate.untested_columns.back()).n_bins());
    }
    if (pending.empty()) break;
    std::vector<BinTotals> totals(offsets.back());
    parallel_for(executor, pending.size(), [&](std::size_t i, std::size_t) {
      const Candidate& candidate = *pending[i];
      const std::size_t stride = (offsets[i + 1] - offsets[i]) / candidate.nodes.size();
      for (std::size_t j = 0; j < candidate.nodes.size(); ++j)
        accumulate_bins(candidate.nodes[j], candidate.untested_columns.back(),
                        &totals[offsets[i] + j * stride]);
    });
    partition_.distribution().all_reduce(totals);
    for (std::size_t i = 0; i < pending.size(); ++i) test_column(*pending[i], &totals[offsets[i]]);
  }
  for (const Candidate& candidate : candidates) {
    if (!candidate.split || candidate.balanced_column_count < kMinBalancedColumnCount) continue;
    for (const NodeId node : candidate.nodes) tree[node].split = candidate.split;
    is_root_balanced_ |= candidate.nodes[0] == kRoot;
  }
}

void prune_zero_gain_splits(GrowingTree& tree) {
  // Children have higher indices than their parent.
  for (auto node = tree.rbegin(); node != tree.rend(); ++node) {
    if (!node->is_internal || node->split.gain > 0) continue;
    const Range children = node->children();
    node->is_internal = std::any_of(tree.data() + children.begin, tree.data() + children.end,
                                    [](const GrowingNode& child) { return child.is_internal; });
  }
}

}  // namespace hornbeam
