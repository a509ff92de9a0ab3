#include "tree/sparse/sparse_search.hpp"

#include "tree/gain_rounding.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kNoIndex = SIZE_MAX;

// A segment is not searched if its bucket gain is below this fraction of the best gain so far.
// Finer thresholds cannot improve an exact segment, and seldom improve a coarse one by much.
// Changing these constants changes trained models.
constexpr double kMinExactGainFraction = 1 - 1e-9;
constexpr double kMinCoarseGainFraction = 0.6;

}  // namespace

SparseSearch::SparseSearch(const BinnedTable& table, const SparseBinIndex& index,
                           const RowPartition& partition, const SplitterParams& params,
                           std::size_t n_workers)
    : table_(table),
      index_(index),
      monotone_signs_(index.size()),
      histograms_(table, index, partition, n_workers),
      sampling_probability_(table.get_sparse_sampling_probability(params.max_features)) {
  for (std::size_t i = 0; !params.monotone_signs.empty() && i < index.size(); ++i) {
    const int sign = params.monotone_signs[table.sparse()[index[i].sparse_index].column];
    monotone_signs_[i] = static_cast<std::int8_t>(index[i].is_positive ? sign : -sign);
  }
}

void SparseSearch::start_tree(const GradientView& gradients, QuantizationScale scale,
                              SplitRules rules, Executor& executor) {
  rules_ = scale_split_rules(rules, scale);
  gain_unit_ = get_gain_unit(scale);
  histograms_.start_tree(gradients, scale, executor);
}

void SparseSearch::apply_splits(const GrowingTree& tree, const std::vector<NodeId>& parents) {
  histograms_.apply_splits(tree, parents);
  batch_indices_.assign(tree.size(), kNoIndex);
}

void SparseSearch::index_batch(const std::vector<NodeId>& nodes) {
  for (std::size_t i = 0; i < nodes.size(); ++i) batch_indices_[histograms_[nodes[i]].label] = i;
}

/// Returns the index in `group` of the node that contains the row of `entry`. The result is at
/// least the size of the group if there is no such node.
std::size_t SparseSearch::get_index_in_group(std::size_t entry, NodeGroup group) const {
  const NodeId label = histograms_.get_label(table_.sparse().sample_index(entry));
  return (label == SparseHistograms::kExcluded ? kNoIndex : batch_indices_[label]) -
         group.indices.begin;
}

/// Inserts the segment of `bucket`, unless the constraints or the feature sampling exclude it.
void SparseSearch::insert_if_allowed(TopSegments& top_segments, std::size_t bucket, double gain,
                                     RandomKey key, const FeatureSet* allowed_features) const {
  if (gain < top_segments.min_gain()) return;
  const std::uint32_t segment = index_.buckets()[bucket].segment;
  const std::uint32_t sparse_index = index_[segment].sparse_index;
  if (allowed_features && !(*allowed_features)[table_.sparse()[sparse_index].column]) return;
  if (draw_sampling_value(key[kSparseColumnStream], sparse_index) < sampling_probability_)
    top_segments.insert({gain, segment});
}

/// Calls `visit(bucket, gain, increment)` for the ascending buckets `get_bucket(i)`. `gain` is that
/// of the threshold after the bucket, and `increment` is the change of the rounded gain in its
/// segment.
template <class GetBucket, class Visit>
void SparseSearch::scan_prefix_gains(NodeId node, const BinSums* sums, std::size_t n_buckets,
                                     const GetBucket& get_bucket, const Visit& visit) const {
  const SplitGain compute_gain(histograms_[node].total, rules_);
  const SparseBinIndex::Bucket* buckets = index_.buckets().data();
  const double shift = get_rounding_shift<double>(gain_step_);
  BinSums prefix;
  double previous_gain = 0;
  for (std::size_t i = 0, segment = kNoIndex; i < n_buckets; ++i) {
    const std::size_t bucket = get_bucket(i);
    if (segment != buckets[bucket].segment) {
      segment = buckets[bucket].segment;
      prefix = {};
      previous_gain = 0;
    }
    prefix += sums[bucket];
    const double gain = compute_gain(prefix, monotone_signs_[segment]);
    const double rounded_gain = gain + shift - shift;
    visit(bucket, gain, rounded_gain - std::exchange(previous_gain, rounded_gain));
  }
}

/// Returns the threshold of one segment that has the highest total gain over `group`.
SparseCandidate SparseSearch::search_segment(std::size_t segment_index, NodeGroup group) const {
  const SparseSegment& segment = index_[segment_index];
  const int monotone_sign = monotone_signs_[segment_index];
  struct NodeScan {
    SplitGain compute_gain;
    BinSums prefix = {};
    double gain = 0;
  };
  std::vector<NodeScan> scans;
  for (std::size_t i = group.indices.begin; i < group.indices.end; ++i)
    scans.push_back({{histograms_[group.batch[i]].total, rules_}});
  const SparseColumns& sparse = table_.sparse();
  double total_gain = 0;
  const auto add_entry = [&](std::size_t entry) {
    const std::size_t node_index = get_index_in_group(entry, group);
    if (node_index >= scans.size()) return;
    NodeScan& scan = scans[node_index];
    scan.prefix += histograms_.get_row(sparse.sample_index(entry));
    total_gain -= std::exchange(scan.gain, scan.compute_gain(scan.prefix, monotone_sign));
    total_gain += scan.gain;
  };
  SparseCandidate best{0, segment.sparse_index};
  const auto update_best = [&](std::uint32_t last_left_bin, bool missing_left) {
    if (total_gain > best.gain)
      best = {total_gain, segment.sparse_index, last_left_bin, missing_left};
  };

  const SparseColumns::ColumnExtent& extent = sparse[segment.sparse_index];
  const bool missing_left = segment.is_positive != segment.starts_with_missing;
  if (segment.starts_with_missing) {
    for (std::size_t entry = extent.begin; entry < extent.first_negative; ++entry) add_entry(entry);
    update_best(kAllValuesLeft, false);
  }
  if (segment.is_positive) {
    for (std::size_t entry = extent.end; entry-- > extent.first_positive;) {
      add_entry(entry);
      if (entry == extent.first_positive || sparse.bin(entry - 1) != sparse.bin(entry))
        update_best(sparse.bin(entry) - 1, missing_left);
    }
  } else {
    for (std::size_t entry = extent.first_negative; entry < extent.first_positive; ++entry) {
      add_entry(entry);
      if (entry + 1 == extent.first_positive || sparse.bin(entry + 1) != sparse.bin(entry))
        update_best(sparse.bin(entry), missing_left);
    }
  }
  return best;
}

/// Returns the best split for `group`. `partial_results` has one element for each bucket range.
Split SparseSearch::search_top_segments(const TopSegments* partial_results, NodeGroup group) const {
  TopSegments top_segments;
  for (std::size_t i = 0; i < histograms_.n_bucket_ranges(); ++i) {
    for (const TopSegments::Item item : partial_results[i].items()) top_segments.insert(item);
  }
  SparseCandidate best{0};
  for (const auto [gain, segment] : top_segments.items()) {
    const double min_fraction =
        index_[segment].is_exact ? kMinExactGainFraction : kMinCoarseGainFraction;
    if (gain < best.gain * min_fraction) continue;
    const SparseCandidate candidate = search_segment(segment, group);
    if (candidate.gain > best.gain ||
        (candidate.gain == best.gain && candidate.sparse_index < best.sparse_index))
      best = candidate;
  }
  if (best.gain == 0) return {};
  best.gain *= gain_unit_;
  const SparseColumns::ColumnExtent& extent = table_.sparse()[best.sparse_index];
  std::vector<std::uint32_t> node_entries;
  for (std::uint32_t entry = extent.begin; entry < extent.end; ++entry) {
    if (get_index_in_group(entry, group) < group.indices.size()) node_entries.push_back(entry);
  }
  return make_sparse_split(table_, best, node_entries);
}

void SparseSearch::search_nodes(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                Executor& executor) {
  index_batch(nodes);
  const std::size_t n_ranges = histograms_.n_bucket_ranges();
  std::vector<TopSegments> results(nodes.size() * n_ranges);
  const auto select_segments = [&](NodeId node, std::size_t range_index, const BinSums* sums,
                                   std::size_t n_buckets, const auto& get_bucket) {
    TopSegments top_segments;
    scan_prefix_gains(node, sums, n_buckets, get_bucket,
                      [&](std::size_t bucket, double gain, double) {
                        insert_if_allowed(top_segments, bucket, gain, tree[node].key,
                                          tree[node].allowed_features);
                      });
    results[batch_indices_[histograms_[node].label] * n_ranges + range_index] =
        std::move(top_segments);
  };
  const auto visit_small_node = [&](NodeId node, const std::vector<std::uint32_t>& buckets,
                                    const BinSums* sums) {
    select_segments(node, 0, sums, buckets.size(), [&](std::size_t i) { return buckets[i]; });
  };
  histograms_.build(nodes, visit_small_node, /*visits_serially=*/false, executor);
  parallel_for(executor, results.size(), [&](std::size_t task, std::size_t) {
    const NodeId node = nodes[task / n_ranges];
    if (!histograms_[node].has_histogram()) return;
    const Range range = index_.get_bucket_range(n_ranges, task % n_ranges);
    select_segments(node, task % n_ranges, histograms_[node].histogram.data(), range.size(),
                    [&](std::size_t i) { return range.begin + i; });
  });
  parallel_for(executor, nodes.size(), [&](std::size_t i, std::size_t) {
    tree[nodes[i]].split.update_best(
        search_top_segments(&results[i * n_ranges], {nodes, {i, i + 1}}));
  });
}

Split SparseSearch::search_level(const std::vector<NodeId>& nodes, RandomKey key,
                                 const FeatureSet* allowed_features, Executor& executor) {
  index_batch(nodes);
  if (nodes[0] == kRoot) {
    const std::size_t n_rows = table_.n_rows();
    const double max_ratio =
        find_max_gradient_ratio(n_rows, rules_.l2 / static_cast<double>(n_rows),
                                [&](std::size_t i) { return histograms_.get_row(i); });
    gain_step_ = compute_gain_step(kMaxFixedPointTotal, max_ratio);
  }
  gain_increments_.resize(index_.buckets().size());
  const auto add_increment = [&](std::size_t bucket, double, double increment) {
    gain_increments_[bucket] += increment;
  };
  const auto visit_small_node = [&](NodeId node, const std::vector<std::uint32_t>& buckets,
                                    const BinSums* sums) {
    const auto get_bucket = [&](std::size_t i) { return buckets[i]; };
    scan_prefix_gains(node, sums, buckets.size(), get_bucket, add_increment);
  };
  histograms_.build(nodes, visit_small_node, /*visits_serially=*/true, executor);
  std::vector<TopSegments> results(histograms_.n_bucket_ranges());
  parallel_for(executor, results.size(), [&](std::size_t task, std::size_t) {
    const Range range = index_.get_bucket_range(results.size(), task);
    const auto get_bucket = [&](std::size_t i) { return range.begin + i; };
    for (const NodeId node : nodes) {
      if (histograms_[node].has_histogram())
        scan_prefix_gains(node, histograms_[node].histogram.data(), range.size(), get_bucket,
                          add_increment);
    }
    double gain = 0;
    for (std::size_t bucket = range.begin; bucket < range.end; ++bucket) {
      if (index_[index_.buckets()[bucket].segment].first_bucket == bucket) gain = 0;
      gain += std::exchange(gain_increments_[bucket], 0);
      insert_if_allowed(results[task], bucket, gain, key, allowed_features);
    }
  });
  return search_top_segments(results.data(), {nodes, {0, nodes.size()}});
}

}  // namespace hornbeam
