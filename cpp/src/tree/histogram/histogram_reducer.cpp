#include "tree/histogram/histogram_reducer.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxHistogramBytes =
    (kGroupsPerBlock + 1) * get_group_bytes(BinFormat::kFloat64);

/// Calls `visit(bytes, size)` for the bins that each group uses.
template <class Visit>
void for_each_group(Histogram histogram, const Visit& visit) {
  const std::size_t group_bytes = get_group_bytes(histogram.format);
  for (std::size_t group = 0; group < histogram.n_groups(); ++group) {
    visit(reinterpret_cast<char*>(histogram.data + group * group_bytes),
          group_bytes / kGroupBins * histogram.n_bins(group));
  }
}

bool can_convert_to_packed(Histogram histogram) {
  if (histogram.format != BinFormat::kFloat64) return false;
  for (std::size_t group = 0; group < histogram.n_groups(); ++group) {
    const Float64Bin* bins = histogram.bins<Float64Bin>(group);
    bool overflows = false;
    for (std::size_t bin = 0; bin < histogram.n_bins(group); ++bin) {
      for (const double count : bins[bin].counts) overflows |= count > kMaxBinRows;
    }
    if (overflows) return false;
  }
  return true;
}

}  // namespace

void HistogramReducer::serialize(Histogram histogram, bool has_packed_gradients,
                                 std::string& message) {
  if (has_packed_gradients && can_convert_to_packed(histogram)) {
    const Histogram packed{histogram.block, scratch_.data(), BinFormat::kPacked64,
                           histogram.remainder};
    kernels_.convert_to_packed(packed, histogram);
    histogram = packed;
  }
  message += static_cast<char>(histogram.format);
  for_each_group(histogram,
                 [&](const char* bytes, std::size_t size) { message.append(bytes, size); });
}

void HistogramReducer::add_serialized(Histogram total, std::string_view& message) {
  Histogram received = total;
  received.data = scratch_.data();
  if (message.at(0) == static_cast<char>(BinFormat::kPacked64))
    received.format = BinFormat::kPacked64;
  message.remove_prefix(1);
  for_each_group(received, [&](char* bytes, std::size_t size) {
    RowDistribution::check_message_size(message.copy(bytes, size), size);
    message.remove_prefix(size);
  });
  kernels_.add(total, received, kAllBins);
}

void HistogramReducer::all_reduce(const std::vector<Histogram>& histograms,
                                  bool has_packed_gradients) {
  const std::size_t world_size = distribution_.world_size();
  const std::size_t local_rank = distribution_.worker_rank();
  if (world_size == 1 || histograms.empty()) return;
  ensure_size(scratch_, kMaxHistogramBytes);
  messages_.resize(world_size);
  // With two workers, both own every histogram, which makes the all-gather unnecessary.
  const std::size_t stride = world_size == 2 ? 1 : world_size;
  const auto write_message = [&](std::size_t owner) {
    for (std::size_t i = owner % stride; i < histograms.size(); i += stride)
      serialize(histograms[i], has_packed_gradients, messages_[owner]);
  };

  for (std::size_t peer = 0; peer < world_size; ++peer) {
    messages_[peer].clear();
    if (peer != local_rank) write_message(peer);
  }
  std::vector<std::string_view> received =
      distribution_.all_to_all({messages_.begin(), messages_.end()});
  for (std::size_t peer = 0; peer < world_size; ++peer) {
    if (peer == local_rank) continue;
    for (std::size_t i = local_rank % stride; i < histograms.size(); i += stride)
      add_serialized(histograms[i], received[peer]);
  }
  if (stride == 1) return;

  write_message(local_rank);
  received = distribution_.all_gather_bytes(messages_[local_rank]);
  for (std::size_t i = 0; i < histograms.size(); ++i) {
    if (i % stride == local_rank) continue;
    kernels_.clear(histograms[i]);
    add_serialized(histograms[i], received[i % stride]);
  }
}

}  // namespace hornbeam
