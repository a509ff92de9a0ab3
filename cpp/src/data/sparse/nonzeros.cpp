#include "data/sparse/nonzeros.hpp"

#include <algorithm>

#include "data/columns/computed_column.hpp"
#include "data/sparse/sparse_rows.hpp"
#include "util/check.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

NonzeroFinder::NonzeroFinder(const TableView& table, const RowSet& rows,
                             const std::vector<std::uint32_t>& columns, std::size_t max_count,
                             Executor& executor)
    : table_(table), rows_(rows), counts_(table.n_columns()) {
  std::vector<std::uint32_t> dense_columns;
  for (const std::uint32_t column : columns) {
    if (is_in_matrix(column)) {
      matrix_ = static_cast<const SparseRows*>(table.column(column).data);
    } else {
      dense_columns.push_back(column);
    }
  }
  if (matrix_) count_matrix_nonzeros(executor);
  if (!dense_columns.empty()) scan_dense_columns(dense_columns, max_count, executor);
}

void NonzeroFinder::scan_dense_columns(const std::vector<std::uint32_t>& columns,
                                       std::size_t max_count, Executor& executor) {
  // Adjacent columns are read together, because in a row-major matrix they share cache lines.
  constexpr std::size_t kTileColumns = 16;
  constexpr std::size_t kTileRows = 256;
  nonzero_samples_.resize(table_.n_columns());
  const auto scan_block = [&](Range block, std::size_t thread) {
    bool has_candidates = true;
    for (std::size_t first = 0; first < rows_.size() && has_candidates; first += kTileRows) {
      if (first % (1 << 16) == 0) executor.check_cancelled(thread);
      const Range samples{first, std::min(rows_.size(), first + kTileRows)};
      has_candidates = false;
      for (std::size_t j = block.begin; j < block.end; ++j) {
        const std::uint32_t column = columns[j];
        if (counts_[column] > max_count) continue;
        has_candidates = true;
        double values[kTileRows];
        read_column(table_.column(column), rows_.indices(), samples, values);
        std::uint32_t tile_nonzeros[kTileRows];
        std::uint32_t count = 0;
        for (std::size_t i = 0; i < samples.size(); ++i) {
          tile_nonzeros[count] = static_cast<std::uint32_t>(first + i);
          count += values[i] != 0;
        }
        std::vector<std::uint32_t>& nonzeros = nonzero_samples_[column];
        nonzeros.insert(nonzeros.end(), tile_nonzeros, tile_nonzeros + count);
        counts_[column] += count;
        if (counts_[column] > max_count) nonzeros = std::vector<std::uint32_t>();
      }
    }
  };
  parallel_for_blocks(executor, columns.size(), kTileColumns, scan_block);
}

void NonzeroFinder::count_matrix_nonzeros(Executor& executor) {
  // Each block needs a counter for every column, so the number of entries limits the block count.
  block_counts_.resize(
      std::clamp<std::size_t>(matrix_->n_entries / 8 / counts_.size(), 1, executor.n_workers()));
  parallel_for(executor, block_counts_.size(), [&](std::size_t block, std::size_t thread) {
    std::vector<std::uint32_t>& counts = block_counts_[block];
    counts.resize(counts_.size());
    const Range samples = get_subrange(rows_.size(), block_counts_.size(), block);
    for (std::size_t sample_index = samples.begin; sample_index < samples.end; ++sample_index) {
      if (sample_index % 4096 == 0) executor.check_cancelled(thread);
      for_each_nonzero(*matrix_, rows_[sample_index], counts.size(),
                       [&](std::size_t column, double, auto) { ++counts[column]; });
    }
  });
  for (const std::vector<std::uint32_t>& counts : block_counts_) {
    for (std::size_t column = 0; column < counts.size(); ++column)
      counts_[column] += counts[column];
  }
}

Nonzeros NonzeroFinder::collect_nonzeros(std::vector<std::uint32_t> columns, Executor& executor) {
  Nonzeros result;
  result.columns = std::move(columns);
  const std::size_t column_count = result.columns.size();
  if (column_count == 0) return result;
  for (const std::uint32_t column : result.columns)
    result.offsets.push_back(result.offsets.back() + counts_[column]);
  result.entries = Buffer<Nonzeros::Entry>(result.offsets.back());
  for (std::size_t i = 0; i < column_count; ++i) {
    if (is_in_matrix(result.columns[i])) continue;
    std::size_t next = result.offsets[i];
    for (const std::uint32_t sample_index : std::exchange(nonzero_samples_[result.columns[i]], {}))
      result.entries[next++] = {sample_index, 0};
  }
  if (!matrix_) return result;
  const bool are_floats = is_exact_in_float(matrix_->values.type);
  parallel_for(executor, block_counts_.size(), [&](std::size_t block, std::size_t thread) {
    struct Output {
      Nonzeros::Entry* next = nullptr;
      Nonzeros::Entry* end = nullptr;
    };
    std::vector<Output> outputs(counts_.size());
    for (std::size_t i = 0; i < column_count; ++i) {
      const std::uint32_t column = result.columns[i];
      if (!is_in_matrix(column)) continue;
      Nonzeros::Entry* next = result.entries.data() + result.offsets[i];
      for (std::size_t earlier_block = 0; earlier_block < block; ++earlier_block)
        next += block_counts_[earlier_block][column];
      outputs[column] = {next, next + block_counts_[block][column]};
    }
    // The counts are from an earlier pass, and another thread may have changed the matrix since.
    bool has_changed = false;
    const Range samples = get_subrange(rows_.size(), block_counts_.size(), block);
    for (auto sample_index = static_cast<std::uint32_t>(samples.begin); sample_index < samples.end;
         ++sample_index) {
      if (sample_index % 4096 == 0) executor.check_cancelled(thread);
      const std::size_t row_offset = load_sparse_index(matrix_->row_offsets, rows_[sample_index]);
      const auto add_entry = [&](std::size_t column, double value, std::size_t entry) {
        Output& output = outputs[column];
        if (output.next == output.end) {
          has_changed |= output.end != nullptr;
          return;
        }
        *output.next++ = {sample_index, are_floats
                                            ? bit_cast<std::uint32_t>(static_cast<float>(value))
                                            : static_cast<std::uint32_t>(entry - row_offset)};
      };
      for_each_nonzero(*matrix_, rows_[sample_index], outputs.size(), add_entry);
    }
    for (const Output& output : outputs) has_changed |= output.next != output.end;
    require(!has_changed,
            "the sparse matrix X changed during fit; pass a copy that no other thread writes to");
  });
  return result;
}

void NonzeroFinder::read_values(std::uint32_t column, const Nonzeros::Entry* entries,
                                std::size_t count, double* out) const {
  if (!is_in_matrix(column)) {
    for (std::size_t i = 0; i < count; ++i)
      out[i] = read_number(table_.column(column), rows_[entries[i].sample_index]);
  } else if (is_exact_in_float(matrix_->values.type)) {
    for (std::size_t i = 0; i < count; ++i) out[i] = bit_cast<float>(entries[i].payload);
  } else {
    const ColumnView values = matrix_->values;
    const auto get_entry_index = [&](std::size_t i) {
      return std::min(load_sparse_index(matrix_->row_offsets, rows_[entries[i].sample_index]) +
                          entries[i].payload,
                      matrix_->n_entries - 1);
    };
    constexpr std::size_t kPrefetchDistance = 16;
    for (std::size_t i = 0; i < count + kPrefetchDistance; ++i) {
      if (i < count) __builtin_prefetch(offset_column(values, get_entry_index(i)).data);
      if (i >= kPrefetchDistance)
        out[i - kPrefetchDistance] = read_number(values, get_entry_index(i - kPrefetchDistance));
    }
  }
}

std::vector<Column> NonzeroFinder::make_column_views(const std::vector<std::uint32_t>& columns,
                                                     Executor& executor) {
  std::vector<Column> views;
  std::vector<std::uint32_t> matrix_columns;
  for (const std::uint32_t column : columns) {
    views.push_back({table_.column(column), table_.n_rows(), {}});
    if (is_in_matrix(column)) matrix_columns.push_back(column);
  }
  if (!matrix_) return views;
  const auto nonzeros =
      std::make_shared<const Nonzeros>(collect_nonzeros(matrix_columns, executor));
  for (std::size_t i = 0, index = 0; i < columns.size(); ++i) {
    if (!is_in_matrix(columns[i])) continue;
    const auto read_rows = [this, nonzeros, index](RowList rows, double* out) {
      const Nonzeros::Entry* end = nonzeros->entries.data() + nonzeros->offsets[index + 1];
      const auto is_before = [&](Nonzeros::Entry candidate, std::size_t row) {
        return rows_[candidate.sample_index] < row;
      };
      auto entry = std::lower_bound(nonzeros->entries.data() + nonzeros->offsets[index], end,
                                    rows[0], is_before);
      Nonzeros::Entry matches[ColumnReader::kMaxBlockRows];
      std::size_t positions[ColumnReader::kMaxBlockRows];
      std::size_t count = 0;
      for (std::size_t j = 0; j < rows.size && entry != end; ++j) {
        while (entry + 1 != end && is_before(*entry, rows[j])) ++entry;
        const bool is_match = rows_[entry->sample_index] == rows[j];
        matches[count] = *entry;
        positions[count] = j;
        count += is_match;
        entry += is_match;
      }
      double values[ColumnReader::kMaxBlockRows];
      if (count > 0) read_values(nonzeros->columns[index], matches, count, values);
      std::fill_n(out, rows.size, 0);
      for (std::size_t j = 0; j < count; ++j) out[positions[j]] = values[j];
    };
    views[i] = make_blockwise_column<double>(ColumnKind::kNumber, table_.n_rows(), read_rows);
    ++index;
  }
  return views;
}

}  // namespace hornbeam
