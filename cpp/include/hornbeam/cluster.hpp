// The interface for training on rows that are distributed over several processes, which
// docs/user-guide/dask.md describes. A *worker* is one of those processes, and all workers call the
// same learner with the same parameters. A *partition* is a range of consecutive rows whose
// features a worker can read on request, and a *shard* is the set of partitions of one worker.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "hornbeam/table.hpp"

namespace hornbeam {

struct BoostingParams;
struct ForestParams;

/// The communicator between workers. It is called only on the thread that started training.
class Cluster {
 public:
  virtual ~Cluster() = default;

  /// The number of workers.
  virtual std::size_t world_size() const = 0;
  /// The index of this worker, below `world_size()`.
  virtual std::size_t worker_rank() const = 0;
  /// Sends `messages[rank]` to each other worker, and returns the message from each. The result is
  /// valid until the next call. The entries at `worker_rank()` are ignored in both lists. Must
  /// throw if any worker has failed.
  virtual std::vector<std::string_view> all_to_all(
      const std::vector<std::string_view>& messages) = 0;
};

/// The features of one worker. In a LabelledTable that has a shard, `features` gives only the
/// shape, and the other columns hold the rows of `partitions`, concatenated.
struct Shard {
  struct Partition {
    std::size_t global_index;  ///< The index among the partitions of all workers.
    std::size_t n_rows;
  };
  /// `local_index` is an index into `partitions`.
  using PartitionVisitor = std::function<void(std::size_t local_index, const TableView& features)>;

  Cluster* cluster = nullptr;
  std::vector<Partition> partitions;  ///< In ascending order of `global_index`.
  /// Visits each partition once, in any order. A fit calls it up to six times, on all workers at
  /// the same time.
  std::function<void(const PartitionVisitor&)> read_partitions;
};

/// Throws InvalidInput that names a parameter that distributed training does not support. The
/// learners run this check too.
void check_distributable(const BoostingParams& params);
void check_distributable(const ForestParams& params);

}  // namespace hornbeam
