// The layout of a set of rows over the workers of a cluster, and the collective operations on those
// workers. A row's *sample index* is its index among the rows of its worker, and its *global index*
// is its index in a fit on one machine. By default there is one worker and no operation
// communicates; otherwise every worker must make the same calls in the same order.
#pragma once

#include <cstring>
#include <optional>
#include <type_traits>

#include "hornbeam/cluster.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

template <class Item>
std::string_view view_as_bytes(const std::vector<Item>& items) {
  static_assert(std::is_trivially_copyable_v<Item>);
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)};
}

/// Returns the concatenation of the items in `messages`.
template <class Item>
std::vector<Item> concatenate_messages(const std::vector<std::string_view>& messages) {
  std::size_t byte_count = 0;
  for (const std::string_view message : messages) byte_count += message.size();
  std::vector<Item> items(ceil_divide(byte_count, sizeof(Item)));
  char* output = reinterpret_cast<char*>(items.data());
  for (const std::string_view message : messages) output += message.copy(output, message.size());
  return items;
}

class RowDistribution {
 public:
  /// Rows that are consecutive both on their worker and globally.
  struct RowPartitionInfo {
    std::size_t owner_rank;
    Range sample_range;
    std::size_t global_offset;  ///< The global index minus the sample index, modulo 2^64.
  };

  RowDistribution() = default;
  /// A collective operation. `local_partitions` must ascend.
  RowDistribution(Cluster* cluster, const std::vector<Shard::Partition>& local_partitions);

  /// Returns a layout on the same workers with one partition each, in the order of their ranks.
  RowDistribution repartition(std::size_t local_count) const;

  bool is_distributed() const { return cluster_ != nullptr; }
  std::size_t world_size() const { return cluster_ ? cluster_->world_size() : 1; }
  std::size_t worker_rank() const { return cluster_ ? cluster_->worker_rank() : 0; }

  /// `local_count`, here and below, is the number of this worker's rows.
  std::size_t get_global_count(std::size_t local_count) const {
    return cluster_ ? global_row_count_ : local_count;
  }
  std::vector<RowPartitionInfo> get_local_partitions(std::size_t local_count) const;
  /// The partitions of all workers, in global order. Empty unless the rows are distributed.
  const std::vector<RowPartitionInfo>& partitions() const { return partitions_; }

  /// Like `Cluster::all_to_all`, but a worker's message to itself is returned too.
  std::vector<std::string_view> all_to_all(const std::vector<std::string_view>& messages) const;
  std::vector<std::string_view> all_gather_bytes(std::string_view message) const {
    return all_to_all(std::vector(world_size(), message));
  }

  /// Sends `items[rank]` to each worker, and returns the received items in the order of the ranks.
  template <class Item>
  std::vector<Item> exchange_items(const std::vector<std::vector<Item>>& items) const {
    std::vector<std::string_view> messages;
    for (const std::vector<Item>& message : items) messages.push_back(view_as_bytes(message));
    return concatenate_messages<Item>(all_to_all(messages));
  }

  /// Returns the `items` of all workers, concatenated in the order of their ranks.
  template <class Item>
  std::vector<Item> all_gather(std::vector<Item> items) const {
    if (!cluster_) return items;
    return concatenate_messages<Item>(all_gather_bytes(view_as_bytes(items)));
  }

  /// Combines each item with those of the other workers by `+=`, in the order of their ranks.
  template <class Item>
  void all_reduce(std::vector<Item>& items) const {
    if (!cluster_) return;
    const std::vector<Item> gathered = all_gather(items);
    check_message_size(gathered.size(), items.size() * world_size());
    std::copy_n(gathered.begin(), items.size(), items.begin());
    for (std::size_t i = items.size(); i < gathered.size(); ++i)
      items[i % items.size()] += gathered[i];
  }

  template <class Item>
  Item all_reduce_sum(Item local_item) const {
    if (!cluster_) return local_item;
    std::vector<Item> items{local_item};
    all_reduce(items);
    return items[0];
  }
  bool all_reduce_any(bool condition) const { return all_reduce_sum(int{condition}) > 0; }

  /// Calls `step(partition)` for each partition in global order, on the worker that owns it. The
  /// `states` that `step` updates are sent from each owner to the next, and finally to all workers,
  /// so floating-point sums have the same bits as on one machine.
  template <class Step, class... Items>
  void scan_partitions(std::size_t local_count, const Step& step,
                       std::vector<Items>&... states) const {
    if (!cluster_) return step(RowPartitionInfo{0, {0, local_count}, 0});
    std::optional<std::size_t> sender;
    const auto send_states = [&](std::optional<std::size_t> receiver) {
      if (!sender || sender == receiver) return;
      (send_state(states.data(), view_as_bytes(states).size(), *sender, receiver), ...);
    };
    for (const RowPartitionInfo& partition : partitions_) {
      if (partition.sample_range.size() == 0) continue;
      send_states(partition.owner_rank);
      sender = partition.owner_rank;
      if (sender == worker_rank()) step(partition);
    }
    send_states(std::nullopt);
  }

  /// Like `scan_partitions`, but calls `step(sample_index, global_index)` for each row.
  template <class Item, class Step>
  void scan_in_global_order(std::size_t local_count, std::vector<Item>& state,
                            const Step& step) const {
    const auto scan_rows = [&](const RowPartitionInfo partition) {
      for (std::size_t i = partition.sample_range.begin; i < partition.sample_range.end; ++i)
        step(i, i + partition.global_offset);
    };
    scan_partitions(local_count, scan_rows, state);
  }

  /// Like `scan_in_global_order`, for a single item that `step(item, sample_index)` updates.
  template <class Item, class Step>
  Item reduce_in_global_order(std::size_t local_count, Item initial, const Step& step) const {
    std::vector<Item> state{initial};
    scan_in_global_order(local_count, state, [&](std::size_t sample_index, std::size_t) {
      step(state[0], sample_index);
    });
    return state[0];
  }

  /// Returns `get_value(sample_index)` of the rows at `global_indices`, on every worker.
  template <class GetValue>
  auto gather_at_indices(const std::vector<std::size_t>& global_indices,
                         const GetValue& get_value) const {
    std::vector<decltype(get_value(std::size_t{}))> values;
    std::vector<std::size_t> owner_ranks;
    std::vector<std::size_t> offsets(world_size() + 1);
    for (const std::size_t index : global_indices) {
      const RowPartitionInfo partition = cluster_ ? find_partition(index) : RowPartitionInfo{};
      if (partition.owner_rank == worker_rank())
        values.push_back(get_value(index - partition.global_offset));
      if (!cluster_) continue;
      owner_ranks.push_back(partition.owner_rank);
      ++offsets[partition.owner_rank + 1];
    }
    if (!cluster_) return values;
    const auto gathered = all_gather(values);
    check_message_size(gathered.size(), global_indices.size());
    for (std::size_t i = 1; i < offsets.size(); ++i) offsets[i] += offsets[i - 1];
    values.clear();
    for (const std::size_t rank : owner_ranks) values.push_back(gathered[offsets[rank]++]);
    return values;
  }

  /// Throws `std::logic_error` unless `size` equals `expected`.
  static void check_message_size(std::size_t size, std::size_t expected);

 private:
  const RowPartitionInfo& find_partition(std::size_t global_index) const;
  /// Overwrites `state` on `receiver`, or on all workers if that is empty, with that of `sender`.
  void send_state(void* state, std::size_t byte_count, std::size_t sender,
                  std::optional<std::size_t> receiver) const;

  Cluster* cluster_ = nullptr;
  std::vector<RowPartitionInfo> partitions_;
  std::size_t global_row_count_ = 0;
};

}  // namespace hornbeam
