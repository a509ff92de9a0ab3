// Sums histograms across the workers of a distributed fit, by a reduce-scatter and an all-gather.
// Each histogram has one owner, which sums it and sends the total to the others. The number of
// bytes that a worker sends therefore does not grow with the number of workers.
#pragma once

#include "collective/row_distribution.hpp"
#include "tree/histogram/histogram.hpp"

namespace hornbeam {

class HistogramReducer {
 public:
  explicit HistogramReducer(const RowDistribution& distribution) : distribution_(distribution) {}

  /// Replaces each histogram with its sum over all workers. If `has_packed_gradients` is true,
  /// kFloat64 histograms are sent in the smaller kPacked64 format whenever their counts fit.
  void all_reduce(const std::vector<Histogram>& histograms, bool has_packed_gradients);

 private:
  void serialize(Histogram histogram, bool has_packed_gradients, std::string& message);
  /// Removes one histogram from the front of `message`, and adds it to `total`.
  void add_serialized(Histogram total, std::string_view& message);

  const RowDistribution& distribution_;
  const HistogramKernels& kernels_ = get_kernels<HistogramKernels>();
  Buffer<std::byte> scratch_;
  std::vector<std::string> messages_;  // Indexed by worker rank.
};

}  // namespace hornbeam
