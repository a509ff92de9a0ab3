// A shard's features stored as bin and category indices, so that a worker need not keep the raw
// values. A bin is read back as a representative value, which every split on the bin edges routes
// in the same direction as the original value.
#pragma once

#include <memory>

#include "data/binning/quantiles.hpp"
#include "data/examples.hpp"
#include "data/feature_columns.hpp"
#include "hornbeam/columns.hpp"

namespace hornbeam {

struct QuantizedShard {
  /// Allocates uninitialized `codes`.
  QuantizedShard(Schema table_schema, std::map<std::uint32_t, ColumnBins> column_bins,
                 std::size_t row_count);
  QuantizedShard(const QuantizedShard&) = delete;

  /// A replacement for the user's table, with the same column kinds.
  TableView view() const { return {n_rows, views}; }
  /// Like `view`, but with category indices in the categorical columns.
  FeatureColumns make_feature_columns() const;
  std::map<std::uint32_t, std::vector<double>> get_bin_edges() const;
  /// The bytes per row in `codes[column]`: 1 for bins, 4 for categories, 0 for an empty column.
  std::size_t get_code_size(std::uint32_t column) const;

  const Schema schema;
  const std::map<std::uint32_t, ColumnBins> bins;  ///< By numeric column.
  const std::size_t n_rows;
  std::vector<Buffer<std::byte>> codes;  ///< By column.
  std::vector<Column> columns;           ///< They decode `codes`.
  std::vector<ColumnView> views;
};

/// The state that one fit keeps for a shard, so that all the models that it trains share one
/// reading of the partitions.
struct ShardState {
  std::shared_ptr<const QuantizedShard> quantized;
};

/// Returns the features of `table`, which must have been quantized if it has a shard.
inline TableView get_feature_table(const LabelledTable& table) {
  return table.shard ? table.shard_state->quantized->view() : table.features;
}

struct QuantizationJob {
  const Examples& all_examples;  ///< The rows that determine the schema.
  const Examples& training;      ///< The rows that determine the bin edges.
  const Schema& initial_schema;
  const ConditionParams& conditions;
  std::size_t max_bins;
  RandomKey key;
};

/// A collective operation that infers the schema and bin edges, and quantizes the examples' shard.
std::shared_ptr<const QuantizedShard> quantize_shard(const QuantizationJob& job,
                                                     Executor& executor);
/// Quantizes `shard` with the schema and bin edges of `training`.
std::shared_ptr<const QuantizedShard> quantize_validation_shard(const QuantizedShard& training,
                                                                const Shard& shard,
                                                                Executor& executor);

/// The quantized rows of all workers, with their targets and weights, in global order.
struct GatheredTable {
  /// A collective operation. `local_features` must be the quantized shard of `local_table`.
  GatheredTable(const LabelledTable& local_table, const QuantizedShard& local_features);

  LabelledTable get_labeled_table() const;

  const RowDistribution distribution;
  QuantizedShard features;
  std::vector<double> targets;  ///< Column-major.
  std::vector<double> weights;
};

}  // namespace hornbeam
