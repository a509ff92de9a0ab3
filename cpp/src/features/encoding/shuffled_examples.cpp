#include "features/encoding/shuffled_examples.hpp"

#include <numeric>
#include <unordered_map>

namespace hornbeam {
namespace {

/// Returns the position and sample index of each of this worker's rows in the permutation that
/// `make_random_permutation(global_count, key)` would return, in order of position. It replays that
/// function's swaps but tracks only local rows, so another worker's row costs one bit of memory.
std::vector<std::pair<std::uint32_t, std::uint32_t>> find_local_positions(
    const RowDistribution& distribution, std::size_t global_count, RandomKey key) {
  std::vector<bool> is_local(global_count);                         // by position
  std::unordered_map<std::uint32_t, std::uint32_t> sample_indices;  // by position
  for (const auto& [owner_rank, samples, global_offset] : distribution.partitions()) {
    const bool is_local_partition = owner_rank == distribution.worker_rank();
    for (std::size_t sample = samples.begin; sample < samples.end; ++sample) {
      const auto last = static_cast<std::uint32_t>(sample + global_offset);
      const auto position = static_cast<std::uint32_t>(key[last].draw_below(last + 1));
      // The new row takes `position`, and the row that was there moves to the end.
      if (is_local[position]) {
        auto displaced = sample_indices.extract(position);
        displaced.key() = last;
        sample_indices.insert(std::move(displaced));
        is_local[last] = true;
      }
      is_local[position] = is_local_partition;
      if (is_local_partition) sample_indices[position] = static_cast<std::uint32_t>(sample);
    }
  }
  std::vector<std::pair<std::uint32_t, std::uint32_t>> positions(sample_indices.begin(),
                                                                 sample_indices.end());
  std::sort(positions.begin(), positions.end());
  return positions;
}

}  // namespace

template <class GetValue>
auto ShuffledExamples::send_to_positions(const GetValue& get_value) const {
  std::vector<std::vector<decltype(get_value(0))>> messages(sent_samples_.size());
  for (std::size_t rank = 0; rank < messages.size(); ++rank) {
    messages[rank].reserve(sent_samples_[rank].size());
    for (const std::uint32_t sample : sent_samples_[rank])
      messages[rank].push_back(get_value(sample));
  }
  auto received = distribution_.exchange_items(messages);
  RowDistribution::check_message_size(received.size(), size());
  return received;
}

ShuffledExamples::ShuffledExamples(const Examples& examples, const FeatureColumns& features,
                                   const std::vector<std::uint32_t>& categorical_columns,
                                   RandomKey key, double prior_rows)
    : examples_(examples), features_(&features) {
  order_.prior_rows = prior_rows;
  const bool is_distributed = examples.distribution.is_distributed();
  if (is_distributed) {
    plan_exchange(key);
  } else if (examples.groups.empty()) {
    order_.rows = make_random_permutation(examples.size(), key);
  } else {
    order_by_group(key);
  }
  if (!examples.weights.empty()) {
    const double mean_weight = compute_mean_weight(examples);
    std::vector<double> received;
    if (is_distributed) received = send_to_positions([&](auto i) { return examples.weights[i]; });
    const std::vector<double>& weights = is_distributed ? received : examples.weights;
    for (const std::uint32_t row : order_.rows)
      order_.weights.push_back(weights[row] / mean_weight);
  }
  if (!is_distributed) {
    for (std::uint32_t& row : order_.rows) row = examples.rows[row];
    return;
  }
  received_features_.reset({size(), features.view().n_columns(), make_all_missing_view(), 0});
  features_ = &received_features_;
  for (const std::uint32_t column : categorical_columns) {
    const std::vector<std::uint32_t> received = send_to_positions(
        [&](std::size_t sample) { return features.categories(column)[examples.rows[sample]]; });
    std::copy(received.begin(), received.end(),
              received_features_.allocate_column<std::uint32_t>(column));
  }
}

/// Puts the groups in a random order, and the rows of each group next to each other.
void ShuffledExamples::order_by_group(RandomKey key) {
  constexpr std::size_t kMaxCountedGroupSize = 32;
  const std::vector<std::uint32_t> group_positions =
      make_random_permutation(examples_.n_groups, key);
  std::vector<std::uint32_t> offsets(examples_.n_groups + 1);
  for (const std::uint32_t group : examples_.groups) ++offsets[group_positions[group] + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  order_.starts_group.resize(examples_.size());
  for (std::size_t i = 0; i < examples_.n_groups; ++i) order_.starts_group[offsets[i]] = true;
  order_.rows.resize(examples_.size());
  for (std::uint32_t i = 0; i < examples_.size(); ++i)
    order_.rows[offsets[group_positions[examples_.groups[i]]]++] = i;
  order_.counts_groups = examples_.size() <= kMaxCountedGroupSize * examples_.n_groups;
}

/// Assigns each example to the owner of its position. Received values stay in order of arrival.
void ShuffledExamples::plan_exchange(RandomKey key) {
  const RowDistribution& source = examples_.distribution;
  const std::size_t global_count = examples_.global_size();
  const std::size_t world_size = source.world_size();
  const auto get_end_position = [&](std::size_t rank) {
    return std::max(get_subrange(global_count, world_size, rank).end,
                    std::min(global_count, kMaxPairSelectionRows));
  };
  sent_samples_.resize(world_size);
  std::vector<std::vector<std::uint32_t>> sent_positions(world_size);
  std::size_t receiver = 0;
  for (const auto& [position, sample] : find_local_positions(source, global_count, key)) {
    while (position >= get_end_position(receiver)) ++receiver;
    sent_samples_[receiver].push_back(sample);
    sent_positions[receiver].push_back(position);
  }
  std::vector<std::vector<std::size_t>> sent_counts;
  for (const std::vector<std::uint32_t>& samples : sent_samples_)
    sent_counts.push_back({samples.size()});
  received_counts_ = source.exchange_items(sent_counts);

  const std::vector<std::uint32_t> positions = source.exchange_items(sent_positions);
  const std::size_t first_position = get_end_position(source.worker_rank()) - positions.size();
  order_.rows.resize(positions.size());
  for (std::uint32_t row = 0; row < positions.size(); ++row)
    order_.rows.at(positions[row] - first_position) = row;
  distribution_ = source.repartition(size());
}

std::vector<double> ShuffledExamples::read_by_position(ColumnView column) const {
  std::vector<double> received;
  if (distribution_.is_distributed()) {
    received = send_to_positions(
        [&](std::size_t sample) { return read_number(column, examples_.rows[sample]); });
    column = ColumnView::of(received.data());
  }
  std::vector<double> values(size());
  read_column(column, order_.rows.data(), {0, size()}, values.data());
  return values;
}

void ShuffledExamples::write_by_example(float* output,
                                        const std::function<void(float*)>& fill) const {
  if (!distribution_.is_distributed()) return fill(output);
  std::vector<float> values(size());
  fill(values.data());
  std::vector<std::string_view> messages;
  std::string_view remaining = view_as_bytes(values);
  for (const std::size_t count : received_counts_) {
    messages.push_back(remaining.substr(0, count * sizeof(float)));
    remaining.remove_prefix(messages.back().size());
  }
  const std::vector<float> replies =
      concatenate_messages<float>(distribution_.all_to_all(messages));
  RowDistribution::check_message_size(replies.size(), examples_.size());
  const float* reply = replies.data();
  for (const std::vector<std::uint32_t>& samples : sent_samples_) {
    for (const std::uint32_t sample : samples) output[examples_.rows[sample]] = *reply++;
  }
}

}  // namespace hornbeam
