// Reads the partitions of one worker's shard of a distributed table.
#pragma once

#include "hornbeam/cluster.hpp"
#include "util/check.hpp"

namespace hornbeam {

/// Returns the first row of each partition within the shard, followed by the shard's row count.
inline std::vector<std::size_t> compute_row_offsets(const Shard& shard) {
  std::vector<std::size_t> offsets(1);
  for (const Shard::Partition& partition : shard.partitions)
    offsets.push_back(offsets.back() + partition.n_rows);
  return offsets;
}

/// Throws InvalidInput if a partition has the wrong shape or is sparse.
inline void read_validated_partitions(const Shard& shard, std::size_t n_columns,
                                      const Shard::PartitionVisitor& visit) {
  shard.read_partitions([&](std::size_t local_index, const TableView& table) {
    const auto [global_index, n_rows] = shard.partitions.at(local_index);
    require(table.n_rows() == n_rows, "partition ", global_index, " has ", table.n_rows(),
            " rows of features, but ", n_rows, " targets; partition X and y alike");
    require(table.n_columns() == n_columns, "partition ", global_index, " has ", table.n_columns(),
            " columns; expected ", n_columns);
    require(!table.sparse(), "sparse matrices cannot be distributed; convert partition ",
            global_index, " to a dense array");
    visit(local_index, table);
  });
}

}  // namespace hornbeam
