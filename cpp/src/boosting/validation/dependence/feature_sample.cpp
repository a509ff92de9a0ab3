#include "boosting/validation/dependence/feature_sample.hpp"

#include <algorithm>
#include <cmath>

#include "data/feature_columns.hpp"
#include "features/schema/vocabularies.hpp"
#include "tree/split.hpp"
#include "util/key_index.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxSampledColumns = 64;
constexpr std::size_t kMinSampledRows = 4096;

/// Returns evenly spaced columns and the first few timestamp columns, in ascending order.
std::vector<std::uint32_t> select_columns(const TableView& table) {
  constexpr std::size_t kMaxExtraTimeColumns = 4;
  const std::size_t column_count = table.n_columns();
  const std::size_t spaced_count = std::min(column_count, kMaxSampledColumns);
  std::vector<std::uint32_t> columns;
  for (std::size_t i = 0; i < spaced_count; ++i)
    columns.push_back(static_cast<std::uint32_t>(i * column_count / spaced_count));
  for (std::uint32_t column = 0; !table.is_numeric_matrix() && column < column_count; ++column) {
    if (is_timestamp(table.column(column).kind) &&
        columns.size() < spaced_count + kMaxExtraTimeColumns)
      columns.push_back(column);
  }
  std::sort(columns.begin(), columns.end());
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

void count_collisions(SampledFeature& feature) {
  const std::size_t row_count = feature.values.size();
  KeyCounts<double> distinct;
  feature.codes.resize(row_count);
  distinct.add_keys(feature.values.data(), row_count, feature.codes.data());
  feature.distinct_count = distinct.index.keys().size() + (distinct.counts[0] > 0);
  // Starting from one pair keeps the information of an all-distinct column finite.
  double pair_count = 1;
  for (const double count : distinct.counts) pair_count += count * (count - 1);
  feature.collision_probability = pair_count / static_cast<double>(row_count * row_count);
}

}  // namespace

double SampledFeature::compute_information() const { return -portable_log(collision_probability); }

FeatureSample::FeatureSample(const Examples& examples, std::vector<std::uint32_t> indices,
                             const ConditionParams& conditions, Executor& executor)
    : sample_indices(std::move(indices)) {
  std::vector<std::uint32_t> rows;
  for (const std::uint32_t index : sample_indices) rows.push_back(examples.rows[index]);

  const TableView& table = examples.table.features;
  const std::vector<std::uint32_t> columns = select_columns(table);
  const std::vector<std::int64_t>& categorical_columns = conditions.categorical_features;
  column_fraction = static_cast<double>(columns.size()) / static_cast<double>(table.n_columns());
  features.resize(columns.size());
  parallel_for(executor, columns.size(), [&](std::size_t i, std::size_t) {
    const ColumnView view = table.column(columns[i]);
    SampledFeature& feature = features[i];
    feature.column = columns[i];
    feature.kind = view.kind;
    feature.is_categorical =
        view.is_categorical || view.kind == ColumnKind::kText ||
        std::count(categorical_columns.begin(), categorical_columns.end(), columns[i]) > 0;
    feature.values = read_comparable_values(view, {rows.data(), 0, rows.size()});
    count_collisions(feature);
  });
  const auto is_constant = [](const SampledFeature& feature) { return feature.distinct_count < 2; };
  features.erase(std::remove_if(features.begin(), features.end(), is_constant), features.end());
}

bool is_high_cardinality_category(const SampledFeature& feature) {
  return feature.is_categorical && feature.distinct_count > kMaxSetSplitCategories;
}

std::size_t choose_sample_size(std::size_t row_count) {
  const auto scaled_count =
      static_cast<std::size_t>(32 * std::sqrt(static_cast<double>(row_count)));
  return std::max(scaled_count, kMinSampledRows);
}

std::vector<std::uint32_t> sample_independently(std::size_t total, std::size_t count) {
  const RandomKey key;
  std::vector<std::uint32_t> indices;
  for (std::uint32_t i = 0; i < total; ++i) {
    if (key[i].draw_below(total) < count) indices.push_back(i);
  }
  return indices;
}

std::vector<std::uint32_t> sample_contiguous_runs(std::size_t total, std::size_t count) {
  constexpr std::size_t kRunCount = 16;
  std::vector<std::uint32_t> indices;
  for (std::size_t run = 0; run < kRunCount; ++run) {
    const Range range = get_subrange(total, kRunCount, run);
    const std::size_t length = std::min(range.size(), ceil_divide(count, kRunCount));
    for (std::size_t i = 0; i < length; ++i)
      indices.push_back(static_cast<std::uint32_t>(range.begin + i));
  }
  return indices;
}

std::vector<double> read_comparable_values(const ColumnView& column, RowList rows) {
  std::vector<double> values(rows.size);
  if (column.kind != ColumnKind::kText) {
    read_column(column, rows.indices, {rows.offset, rows.offset + rows.size}, values.data());
    return values;
  }
  // The seed is fixed, so that a hash collision would be the same in every process.
  constexpr std::uint64_t kSeed = 0x9e3779b97f4a7c15;
  const auto hash_block = [&](const std::string_view* texts, std::size_t offset,
                              std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t hash =
          keys::Slot<std::string_view>::create(texts[i], kSeed).compute_hash(kSeed);
      values[offset + i] = texts[i].data() ? static_cast<double>(hash >> 11) : NAN;
    }
  };
  for_each_value_block<std::string_view>(column, rows, hash_block);
  return values;
}

}  // namespace hornbeam
