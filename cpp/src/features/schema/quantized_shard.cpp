#include "features/schema/quantized_shard.hpp"

#include "data/binning/bin_edge_builder.hpp"
#include "data/binning/binned_table.hpp"
#include "data/columns/computed_column.hpp"
#include "features/schema/partitions.hpp"
#include "features/schema/schema_builder.hpp"
#include "predict/input/feature_reader.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Returns the examples in `samples` as rows of their partition, which starts at `row_offset`.
RowSet get_partition_rows(const Examples& examples, Range samples, std::size_t row_offset) {
  if (!examples.rows.indices()) return RowSet(samples.size());
  std::vector<std::uint32_t> rows;
  for (std::size_t i = samples.begin; i < samples.end; ++i)
    rows.push_back(static_cast<std::uint32_t>(examples.rows[i] - row_offset));
  return RowSet(std::move(rows));
}

/// The rare category decodes to `unknown_value`, which must be invalid in any vocabulary.
template <class Value, class Values>
Column decode_categories(const QuantizedShard& shard, std::uint32_t column, const Values& values,
                         Value unknown_value) {
  const auto* codes = reinterpret_cast<const std::uint32_t*>(shard.codes[column].data());
  return make_rowwise_column(
      shard.schema.kind(column), shard.n_rows, [=, &values](std::size_t row) {
        if (codes[row] == 0) return kMissingValue<Value>;
        return codes[row] > values.size() ? unknown_value : Value(values[codes[row] - 1]);
      });
}

Column decode_column(const QuantizedShard& shard, std::uint32_t column) {
  if (shard.get_code_size(column) == 0) return make_empty_column(shard.n_rows);
  if (shard.bins.count(column)) {
    const double* representatives = shard.bins.at(column).representatives.data();
    const auto* bins = reinterpret_cast<const std::uint8_t*>(shard.codes[column].data());
    return make_rowwise_column(shard.schema.kind(column), shard.n_rows,
                               [=](std::size_t row) { return representatives[bins[row]]; });
  }
  const auto& values = shard.schema.vocabularies.at(column).values;
  return values.index() == 0
             ? decode_categories(shard, column, std::get<0>(values), HUGE_VAL)
             : decode_categories(shard, column, std::get<1>(values), std::string_view("\xff"));
}

std::shared_ptr<const QuantizedShard> quantize_partitions(
    const Shard& shard, const Schema& schema, const std::map<std::uint32_t, ColumnBins>& bins,
    bool is_validation, Executor& executor) {
  constexpr std::size_t kRowsPerTask = 4096;
  const std::vector<std::size_t> row_offsets = compute_row_offsets(shard);
  const auto result = std::make_shared<QuantizedShard>(schema, bins, row_offsets.back());
  Model model;
  model.schema = schema;
  // A training row of weight 0 may have a category that is not in the vocabulary.
  for (auto& [column, vocabulary] : model.schema.vocabularies) {
    if (!is_validation && vocabulary.unknown_policy == UnknownCategoryPolicy::kError)
      vocabulary.unknown_policy = UnknownCategoryPolicy::kMissing;
  }
  const FeatureReader reader(model, FeatureReader::kAll, /*checks_spelling=*/is_validation);
  std::vector<ByteColumn> numeric_columns;
  for (const auto& [column, column_bins] : bins)
    numeric_columns.push_back({column, BinEdges(column_bins.edges)});
  std::vector<CacheAligned<FeatureReader::Buffers>> buffers(executor.n_workers());
  read_validated_partitions(
      shard, schema.n_columns, [&](std::size_t index, const TableView& table) {
        reader.validate_table(table, is_validation ? "X_val" : "X", executor);
        parallel_for_blocks(
            executor, table.n_rows(), kRowsPerTask, [&](Range rows, std::size_t thread) {
              const TableView features = reader.read_features(table, rows, buffers[thread]);
              Executor serial_executor;
              const BinnedColumns binned(features, RowSet(rows.size()), numeric_columns,
                                         serial_executor);
              for (std::uint32_t column = 0; column < schema.n_columns; ++column) {
                const std::size_t code_size = result->get_code_size(column);
                if (code_size == 0) continue;
                std::memcpy(&result->codes[column][(row_offsets[index] + rows.begin) * code_size],
                            code_size == 1 ? binned[column] : features.column(column).data,
                            rows.size() * code_size);
              }
            });
      });
  return result;
}

std::size_t count_gathered_rows(const RowDistribution& distribution, std::size_t local_count) {
  const std::size_t row_count = distribution.get_global_count(local_count);
  require(row_count <= kMaxRows, "X has ", row_count, " rows; the limit is ", kMaxRows);
  return row_count;
}

}  // namespace

QuantizedShard::QuantizedShard(Schema table_schema, std::map<std::uint32_t, ColumnBins> column_bins,
                               std::size_t row_count)
    : schema(std::move(table_schema)), bins(std::move(column_bins)), n_rows(row_count) {
  for (std::uint32_t column = 0; column < schema.n_columns; ++column) {
    codes.emplace_back(get_code_size(column) * n_rows);
    columns.push_back(decode_column(*this, column));
    views.push_back(columns.back().view);
  }
}

std::size_t QuantizedShard::get_code_size(std::uint32_t column) const {
  if (bins.count(column)) return 1;
  return schema.vocabularies.count(column) ? sizeof(std::uint32_t) : 0;
}

FeatureColumns QuantizedShard::make_feature_columns() const {
  FeatureColumns features(view());
  for (const auto& [column, vocabulary] : schema.vocabularies) {
    const auto* categories = reinterpret_cast<const std::uint32_t*>(codes[column].data());
    features.set_column(column, ColumnView::of(categories));
  }
  return features;
}

std::map<std::uint32_t, std::vector<double>> QuantizedShard::get_bin_edges() const {
  std::map<std::uint32_t, std::vector<double>> edges;
  for (const auto& [column, column_bins] : bins) edges[column] = column_bins.edges;
  return edges;
}

std::shared_ptr<const QuantizedShard> quantize_shard(const QuantizationJob& job,
                                                     Executor& executor) {
  const Examples& examples = job.all_examples;
  const Shard& shard = *examples.table.shard;
  const std::vector<std::size_t> row_offsets = compute_row_offsets(shard);
  const auto partitions = examples.distribution.get_local_partitions(examples.size());
  const auto training_partitions =
      job.training.distribution.get_local_partitions(job.training.size());
  Schema schema = job.initial_schema;

  SchemaBuilder schema_builder(examples, job.conditions, schema);
  BinEdgeBuilder edge_builder(job.training.distribution, job.training.size(), schema.n_columns,
                              job.key);
  read_validated_partitions(shard, schema.n_columns, [&](std::size_t i, const TableView& table) {
    const RowSet rows = get_partition_rows(examples, partitions[i].sample_range, row_offsets[i]);
    schema_builder.add_partition(table, rows.as_row_list(), nullptr, executor);
    std::vector<ColumnView> views;
    for (std::size_t j = 0; j < table.n_columns(); ++j) views.push_back(table.column(j));
    const auto [owner_rank, samples, global_offset] = training_partitions[i];
    const RowSet training_rows = get_partition_rows(job.training, samples, row_offsets[i]);
    edge_builder.add_partition(views, training_rows.as_row_list(), samples.begin + global_offset,
                               executor);
  });
  const ForEachBatch for_each_batch = [&](const auto& visit) {
    read_validated_partitions(shard, schema.n_columns, [&](std::size_t i, const TableView& table) {
      const RowSet rows = get_partition_rows(examples, partitions[i].sample_range, row_offsets[i]);
      visit({table, rows.as_row_list(), partitions[i].sample_range.begin});
    });
  };
  schema_builder.build_schema(for_each_batch, executor);

  std::vector<std::uint32_t> numeric_columns;
  for (std::uint32_t column = 0; column < schema.n_columns; ++column) {
    if (!schema.vocabularies.count(column) && schema.kind(column) != ColumnKind::kEmpty)
      numeric_columns.push_back(column);
  }
  std::map<std::uint32_t, ColumnBins> bins;
  for (ColumnBins& column_bins : edge_builder.build_bins(numeric_columns, job.max_bins, executor))
    bins.emplace(numeric_columns[bins.size()], std::move(column_bins));
  return quantize_partitions(shard, schema, bins, /*is_validation=*/false, executor);
}

std::shared_ptr<const QuantizedShard> quantize_validation_shard(const QuantizedShard& training,
                                                                const Shard& shard,
                                                                Executor& executor) {
  return quantize_partitions(shard, training.schema, training.bins, /*is_validation=*/true,
                             executor);
}

GatheredTable::GatheredTable(const LabelledTable& local_table, const QuantizedShard& local_features)
    : distribution(local_table.shard->cluster, local_table.shard->partitions),
      features(local_features.schema, local_features.bins,
               count_gathered_rows(distribution, local_features.n_rows)) {
  const auto gather_column = [&](const void* local_values, std::size_t value_size, void* output) {
    const std::vector<std::string_view> received = distribution.all_gather_bytes(
        {static_cast<const char*>(local_values), local_features.n_rows * value_size});
    for (const auto& [rank, rows, global_offset] : distribution.partitions()) {
      received[rank].copy(static_cast<char*>(output) + (rows.begin + global_offset) * value_size,
                          rows.size() * value_size, rows.begin * value_size);
    }
  };
  const auto gather_numbers = [&](ColumnView column, double* output) {
    gather_column(copy_numbers({column, local_features.n_rows, {}}).data(), sizeof(double), output);
  };
  for (std::uint32_t i = 0; i < features.codes.size(); ++i)
    gather_column(local_features.codes[i].data(), features.get_code_size(i),
                  features.codes[i].data());
  targets.resize(features.n_rows * local_table.targets.n_columns());
  for (std::size_t i = 0; i < local_table.targets.n_columns(); ++i)
    gather_numbers(local_table.targets.column(i), &targets[i * features.n_rows]);
  if (!local_table.weights) return;
  weights.resize(features.n_rows);
  gather_numbers(*local_table.weights, weights.data());
}

LabelledTable GatheredTable::get_labeled_table() const {
  const std::size_t n_rows = features.n_rows;
  const TableView target_table(n_rows, targets.size() / n_rows, ColumnView::of(targets.data()),
                               static_cast<std::ptrdiff_t>(n_rows * sizeof(double)));
  LabelledTable table{features.view(), target_table, {}};
  if (!weights.empty()) table.weights = ColumnView::of(weights.data());
  return table;
}

}  // namespace hornbeam
