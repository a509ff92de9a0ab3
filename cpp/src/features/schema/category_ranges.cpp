#include "features/schema/category_ranges.hpp"

#include <algorithm>

#include "data/feature_columns.hpp"
#include "util/digest.hpp"
#include "util/key_index.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kBlockSize = ColumnReader::kMaxBlockRows;

std::uint64_t hash_key(double number) { return (Digest() << number + 0.0).bits(); }
std::uint64_t hash_key(std::string_view text) {
  return Digest().add_bytes(text.data(), text.size()).bits();
}

/// Reads one feature of up to kBlockSize rows, in the encoding that RangeQuery describes.
void read_feature(const ColumnView& column, RowList rows, std::size_t stride, double* output) {
  if (column.kind == ColumnKind::kText) {
    std::string_view texts[kBlockSize];
    read_text(column, rows, texts);
    for (std::size_t i = 0; i < rows.size; ++i)
      output[i * stride] = texts[i].data() ? convert_hash_to_double(hash_key(texts[i])) : HUGE_VAL;
    return;
  }
  double numbers[kBlockSize];
  read_column(column, rows.indices, {0, rows.size}, numbers);
  for (std::size_t i = 0; i < rows.size; ++i)
    output[i * stride] = std::isnan(numbers[i]) ? HUGE_VAL : numbers[i] + 0.0;
}

void add_row(RangeQuery& query, std::size_t entry, double* values) {
  if (query.summarize_row) values[0] = query.summarize_row(values);
  const std::size_t count = query.count_ranges_per_key();
  for (std::size_t i = 0; i < count; ++i) query.ranges[entry * count + i] += {values[i], values[i]};
}

using RangeAccumulator = std::function<void(const RowBatch&, const CancellationCheck&)>;

/// Returns a function that extends `query.ranges` by the rows of a batch.
template <class Key>
RangeAccumulator make_accumulator(const std::vector<Key>& all_keys, RangeQuery& query,
                                  const Examples& examples) {
  KeyIndex<Key> selected_keys;
  std::vector<Key> keys;
  for (const std::uint32_t key_index : query.key_indices) keys.push_back(all_keys[key_index - 1]);
  selected_keys.insert(keys.data(), keys.size(), nullptr);
  query.ranges.resize(keys.size() * query.count_ranges_per_key());
  return [&query, &examples, index = std::move(selected_keys)](
             const RowBatch& batch, const CancellationCheck& check_cancelled) {
    // A partition in which every value is missing may have another type.
    const ColumnView column = batch.table.column(query.categories->column);
    if (!has_values(column, batch.rows)) return;
    const std::size_t stride = 1 + query.features.size();
    std::vector<double> values(kBlockSize * stride);  // of one block, row by row
    const auto add_block = [&](const Key* block_keys, std::size_t offset, std::size_t size) {
      if (offset % (1 << 16) == 0) check_cancelled();
      std::uint32_t entries[kBlockSize], rows[kBlockSize];
      index.find(block_keys, size, entries);
      std::size_t row_count = 0;
      for (std::size_t i = 0; i < size; ++i) {
        if (entries[i] == 0) continue;
        const std::size_t example_index = batch.first_example_index + offset + i;
        values[row_count * stride] =
            query.read_target ? query.read_target(example_index) : examples.target(example_index);
        rows[row_count] = static_cast<std::uint32_t>(batch.rows[offset + i]);
        entries[row_count++] = entries[i] - 1;
      }
      if (row_count == 0) return;
      for (std::size_t i = 0; i < query.features.size(); ++i)
        read_feature(batch.table.column(query.features[i]), {rows, 0, row_count}, stride,
                     &values[1 + i]);
      for (std::size_t i = 0; i < row_count; ++i) add_row(query, entries[i], &values[i * stride]);
    };
    for_each_value_block<Key>(column, batch.rows, add_block);
  };
}

}  // namespace

std::size_t CategoryCounts::count_rows(std::uint32_t max_count) const {
  std::size_t row_count = 0;
  for (std::size_t i = 1; i < counts.size(); ++i)
    row_count += counts[i] <= max_count ? counts[i] : 0;
  return row_count;
}

bool CategoryCounts::has_median_count_at_most(std::uint32_t max_count) const {
  const auto is_within_limit = [&](std::uint32_t count) { return count <= max_count; };
  const auto key_count = std::count_if(counts.begin() + 1, counts.end(), is_within_limit);
  return 2 * static_cast<std::size_t>(key_count) > count_keys();
}

std::vector<std::uint32_t> CategoryCounts::sample_keys(std::uint32_t min_count,
                                                       std::uint32_t max_count,
                                                       std::size_t sample_size) const {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> hashes;
  const auto add_hashes = [&](const auto& values) {
    for (std::uint32_t i = 1; i < counts.size(); ++i) {
      if (counts[i] >= min_count && counts[i] <= max_count)
        hashes.emplace_back(hash_key(values[i - 1]), i);
    }
  };
  std::visit(add_hashes, keys);
  const auto end =
      hashes.begin() + static_cast<std::ptrdiff_t>(std::min(sample_size, hashes.size()));
  std::nth_element(hashes.begin(), end, hashes.end());
  std::sort(hashes.begin(), end);
  std::vector<std::uint32_t> key_indices;
  for (auto entry = hashes.begin(); entry != end; ++entry) key_indices.push_back(entry->second);
  return key_indices;
}

void compute_ranges(std::vector<RangeQuery>& queries, const Examples& examples,
                    const ForEachBatch& for_each_batch, Executor& executor) {
  std::vector<RangeAccumulator> accumulators;
  for (RangeQuery& query : queries) {
    if (query.key_indices.empty()) continue;
    accumulators.push_back(
        std::visit([&](const auto& keys) { return make_accumulator(keys, query, examples); },
                   query.categories->keys));
  }
  if (accumulators.empty()) return;
  for_each_batch([&](const RowBatch& batch) {
    parallel_for(executor, accumulators.size(), [&](std::size_t i, std::size_t worker) {
      accumulators[i](batch, [&] { executor.check_cancelled(worker); });
    });
  });
  for (RangeQuery& query : queries) {
    if (!query.key_indices.empty()) examples.distribution.all_reduce(query.ranges);
  }
}

}  // namespace hornbeam
