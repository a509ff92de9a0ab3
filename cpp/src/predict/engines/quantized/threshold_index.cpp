#include "predict/engines/quantized/threshold_index.hpp"

#include <cmath>

#include "util/binary_search.hpp"
#include "util/portable_math.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

struct Threshold {
  std::uint32_t feature = 0;
  double value = NAN;
};

/// A forest repeats a few thousand thresholds millions of times. A direct-mapped cache removes most
/// duplicates, so that few thresholds need to be sorted.
struct ThresholdCollector {
  std::vector<Threshold> cache;
  std::vector<Threshold> collected;

  void collect_thresholds(const Tree& tree) {
    for (const Node& node : tree.nodes) {
      if (node.is_leaf()) continue;
      const RandomKey key(bit_cast<std::uint64_t>(node.threshold) + node.operand);
      Threshold& cached = cache[key.draw_below(cache.size())];
      if (cached.value == node.threshold && cached.feature == node.operand) continue;
      collected.push_back(cached = {node.operand, node.threshold});
    }
  }
};

}  // namespace

ThresholdIndex::ThresholdIndex(TreeSpan trees, Executor& executor) {
  constexpr std::size_t kMaxCacheSize = 1 << 17;
  const std::size_t n_nodes = count_nodes(trees);
  std::vector<CacheAligned<ThresholdCollector>> collectors(executor.n_workers());
  parallel_for(executor, trees.size(), [&](std::size_t tree, std::size_t worker) {
    collectors[worker].cache.resize(std::min(n_nodes / 4 + 1, kMaxCacheSize));
    collectors[worker].collect_thresholds(trees[tree]);
  });
  for (const ThresholdCollector& collector : collectors) {
    for (const auto& [feature, value] : collector.collected) {
      if (feature >= features_.size()) features_.resize(feature + 1);
      features_[feature].thresholds.push_back(value);
    }
  }
  parallel_for(executor, features_.size(), [&](std::size_t feature, std::size_t) {
    std::vector<double>& thresholds = features_[feature].thresholds;
    std::sort(thresholds.begin(), thresholds.end());
    thresholds.erase(std::unique(thresholds.begin(), thresholds.end()), thresholds.end());
  });
  for (FeatureThresholds& feature : features_) {
    feature.first_bin_column = n_bin_columns_;
    n_thresholds_ += feature.thresholds.size();
    n_bin_columns_ += ceil_divide(feature.thresholds.size(), kMaxEdges);
  }
}

std::vector<BinColumn> ThresholdIndex::make_bin_columns() const {
  std::vector<BinColumn> columns;
  for (std::uint32_t feature = 0; feature < features_.size(); ++feature) {
    const std::vector<double>& thresholds = features_[feature].thresholds;
    for (std::size_t first = 0; first < thresholds.size(); first += kMaxEdges) {
      const double* edges = thresholds.data() + first;
      const std::size_t n_edges = std::min(kMaxEdges, thresholds.size() - first);
      columns.push_back({feature, false, BinEdges({edges, edges + n_edges})});
    }
  }
  return columns;
}

BinSplit ThresholdIndex::quantize_split(const Node& node) const {
  if (node.is_leaf()) return {};
  const auto& [thresholds, first_bin_column] = features_[node.operand];
  const std::size_t index = count_below(thresholds.data(), thresholds.size(), node.threshold);
  // Bin 0 is the missing bin in the first copy of a column, but not in the second.
  return {static_cast<std::uint32_t>(first_bin_column + index / kMaxEdges),
          static_cast<std::int8_t>((index % kMaxEdges + node.missing_left) ^ 0x80),
          node.missing_left};
}

}  // namespace hornbeam
