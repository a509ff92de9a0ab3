// Computes the bin edges of a table's numeric columns from its partitions. The sample of rows is
// drawn by global index, so the edges do not depend on the partitions or the workers. Each column
// has an *owner*, the worker that receives its sample and bins it.
#pragma once

#include "collective/row_distribution.hpp"
#include "data/binning/quantiles.hpp"

namespace hornbeam {

class BinEdgeBuilder {
 public:
  BinEdgeBuilder(const RowDistribution& distribution, std::size_t local_row_count,
                 std::size_t column_count, RandomKey key);

  /// Must be called once for each local partition, in any order. Text columns are skipped. On one
  /// machine there is a single partition, which is not copied and must stay valid.
  void add_partition(const std::vector<ColumnView>& columns, RowList rows,
                     std::size_t first_global_index, Executor& executor);

  /// A collective operation that returns the bins of each of `column_indices`. Call it only once.
  std::vector<ColumnBins> build_bins(const std::vector<std::uint32_t>& column_indices,
                                     std::size_t max_bins, Executor& executor);

 private:
  using ValuesByColumn = std::vector<std::vector<double>>;

  void select_sample_rows(RowList rows, std::size_t first_global_index);
  /// Replaces `values` by those of all workers for the columns that this worker owns.
  void send_to_owners(const std::vector<std::uint32_t>& column_indices,
                      ValuesByColumn& values) const;
  /// Fills the entries of `bins` that other workers own.
  void all_gather_bins(std::vector<ColumnBins>& bins) const;

  const RowDistribution& distribution_;
  std::vector<std::size_t> sampled_indices_;  // global, and empty if the sample is all rows
  ValuesByColumn summaries_;                  // serialized, and empty if the sample is all rows
  ValuesByColumn copied_samples_;             // only for distributed rows
  // The columns and sampled rows of the latest partition.
  std::vector<ColumnView> columns_;
  RowList sample_ = {};
  std::vector<std::uint32_t> sample_rows_;
};

/// Returns the bins of `columns`, all of whose local `rows` are in memory.
std::vector<ColumnBins> compute_column_bins(const std::vector<ColumnView>& columns,
                                            const RowSet& rows, const RowDistribution& distribution,
                                            std::size_t max_bins, RandomKey key,
                                            Executor& executor);

}  // namespace hornbeam
