#include "collective/row_distribution.hpp"

#include <stdexcept>
#include <string>

namespace hornbeam {

RowDistribution::RowDistribution(Cluster* cluster,
                                 const std::vector<Shard::Partition>& local_partitions)
    : cluster_(cluster) {
  struct Entry {
    std::size_t partition_index;
    std::size_t owner_rank;
    Range sample_range;
  };
  std::vector<Entry> entries;
  std::size_t local_count = 0;
  for (const auto& [partition_index, row_count] : local_partitions) {
    entries.push_back({partition_index, worker_rank(), {local_count, local_count + row_count}});
    local_count += row_count;
  }
  entries = all_gather(entries);
  std::stable_sort(entries.begin(), entries.end(),
                   [](Entry a, Entry b) { return a.partition_index < b.partition_index; });
  for (const auto& [partition_index, owner_rank, sample_range] : entries) {
    partitions_.push_back({owner_rank, sample_range, global_row_count_ - sample_range.begin});
    global_row_count_ += sample_range.size();
  }
}

RowDistribution RowDistribution::repartition(std::size_t local_count) const {
  return {cluster_, {{worker_rank(), local_count}}};
}

std::vector<RowDistribution::RowPartitionInfo> RowDistribution::get_local_partitions(
    std::size_t local_count) const {
  if (!cluster_) return {{0, {0, local_count}, 0}};
  std::vector<RowPartitionInfo> local_partitions;
  for (const RowPartitionInfo& partition : partitions_) {
    if (partition.owner_rank == worker_rank()) local_partitions.push_back(partition);
  }
  return local_partitions;
}

std::vector<std::string_view> RowDistribution::all_to_all(
    const std::vector<std::string_view>& messages) const {
  if (world_size() == 1) return messages;
  std::vector<std::string_view> received = cluster_->all_to_all(messages);
  check_message_size(received.size(), world_size());
  received[worker_rank()] = messages[worker_rank()];
  return received;
}

void RowDistribution::send_state(void* state, std::size_t byte_count, std::size_t sender,
                                 std::optional<std::size_t> receiver) const {
  const auto is_receiver = [&](std::size_t rank) {
    return rank != sender && rank == receiver.value_or(rank);
  };
  std::vector<std::string_view> messages(world_size(), "");
  for (std::size_t rank = 0; worker_rank() == sender && rank < messages.size(); ++rank) {
    if (is_receiver(rank)) messages[rank] = {static_cast<const char*>(state), byte_count};
  }
  const std::string_view received = all_to_all(messages)[sender];
  if (!is_receiver(worker_rank())) return;
  check_message_size(received.size(), byte_count);
  received.copy(static_cast<char*>(state), byte_count);
}

void RowDistribution::check_message_size(std::size_t size, std::size_t expected) {
  if (size == expected) return;
  throw std::logic_error("collective message size mismatch: expected " + std::to_string(expected) +
                         ", got " + std::to_string(size) +
                         "; check that all workers run the same Hornbeam version");
}

const RowDistribution::RowPartitionInfo& RowDistribution::find_partition(
    std::size_t global_index) const {
  const auto ends_before_row = [=](const RowPartitionInfo& partition) {
    return partition.sample_range.end + partition.global_offset <= global_index;
  };
  return *std::partition_point(partitions_.begin(), partitions_.end(), ends_before_row);
}

}  // namespace hornbeam
