// Implements the column readers of hornbeam/columns.hpp, except the one for Arrow.
#include "data/columns/computed_column.hpp"
#include "data/columns/dictionary_reader.hpp"
#include "data/sparse/sparse_rows.hpp"
#include "util/binary_search.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

template <class Value>
Column make_dictionary_reader(Column codes, Column values) {
  struct Reader final : DictionaryReader {
    using DictionaryReader::DictionaryReader;

    void read(RowList rows, void* output) const override {
      auto* out = static_cast<Value*>(output);
      std::uint32_t entries[kMaxBlockRows];
      std::uint32_t indices[kMaxBlockRows];
      read_entries(rows, entries);
      for (std::size_t i = 0; i < rows.size; ++i) indices[i] = entries[i] - (entries[i] > 0);
      read_rows(this->values.view, {indices, 0, rows.size}, out);
      for (std::size_t i = 0; i < rows.size; ++i) {
        if (entries[i] == 0) out[i] = kMissingValue<Value>;
      }
    }
  };
  const std::shared_ptr<const ColumnReader> reader = std::make_shared<Reader>(codes, values);
  return {{reader.get(), 0, DataType::kReader, values.view.kind}, codes.n_rows, reader};
}

template <class Value>
Column make_chunk_reader(ColumnKind kind, std::vector<Column> chunks) {
  std::vector<std::size_t> ends;
  for (const Column& chunk : chunks)
    ends.push_back(chunk.n_rows + (ends.empty() ? 0 : ends.back()));
  return make_blockwise_column<Value>(kind, ends.back(), [=](RowList rows, Value* out) {
    for (std::size_t offset = 0, count; offset < rows.size; offset += count) {
      const std::size_t index = count_below(ends.data(), ends.size(), rows[offset] + 1);
      const Column& chunk = chunks[index];
      const std::size_t start = ends[index] - chunk.n_rows;
      std::uint32_t indices[ColumnReader::kMaxBlockRows];
      count = rows.indices ? 0 : std::min(rows.size - offset, ends[index] - rows[offset]);
      for (; rows.indices && offset + count < rows.size &&
             rows[offset + count] - start < chunk.n_rows;
           ++count)
        indices[count] = static_cast<std::uint32_t>(rows[offset + count] - start);
      if (chunk.view.kind == ColumnKind::kEmpty) {
        std::fill_n(out + offset, count, kMissingValue<Value>);
      } else {
        const RowList chunk_rows =
            rows.indices ? RowList{indices, 0, count} : RowList{{}, rows[offset] - start, count};
        read_rows(chunk.view, chunk_rows, out + offset);
      }
    }
  });
}

}  // namespace

Column make_empty_column(std::size_t n_rows) { return {make_all_missing_view(), n_rows, {}}; }

std::vector<double> copy_numbers(const Column& column) {
  require(column.view.kind != ColumnKind::kText,
          "copy_numbers got a text column; use copy_strings");
  std::vector<double> values(column.n_rows);
  read_rows(column.view, {nullptr, 0, values.size()}, values.data());
  return values;
}

std::vector<std::string_view> copy_strings(const Column& column) {
  require(column.view.kind == ColumnKind::kText,
          "copy_strings got a column that is not text; use copy_numbers");
  std::vector<std::string_view> values(column.n_rows);
  read_rows(column.view, {nullptr, 0, values.size()}, values.data());
  return values;
}

double convert_to_seconds(std::int64_t ticks, TimeUnit unit) {
  if (ticks == INT64_MIN) return NAN;
  // Converting the integer seconds and the fraction separately rounds the same way in every unit.
  return static_cast<double>(ticks / unit.ticks) * static_cast<double>(unit.seconds) +
         static_cast<double>(ticks % unit.ticks) / static_cast<double>(unit.ticks);
}

Column make_time_column(Column ticks, TimeUnit unit, ColumnKind kind) {
  return make_rowwise_column(kind, ticks.n_rows, [=](std::size_t row) {
    return convert_to_seconds(static_cast<std::int64_t>(load_sparse_index(ticks.view, row)), unit);
  });
}

Column make_dictionary_column(Column codes, Column values) {
  if (values.n_rows == 0 || values.view.kind == ColumnKind::kEmpty)
    return make_empty_column(codes.n_rows);
  require(values.n_rows <= UINT32_MAX, "a categorical column has ", values.n_rows,
          " categories; the limit is ", UINT32_MAX);
  Column column = values.view.kind == ColumnKind::kText
                      ? make_dictionary_reader<std::string_view>(codes, values)
                      : make_dictionary_reader<double>(codes, values);
  column.view.is_categorical = true;
  return column;
}

Column make_sparse_column(std::size_t n_rows, Column row_indices, Column values,
                          double default_value) {
  require((row_indices.n_rows == 0 || is_array_of<std::int32_t>(row_indices.view)) &&
              row_indices.n_rows == values.n_rows,
          "a sparse column needs one int32 row index for each value; got ", row_indices.n_rows,
          " indices and ", values.n_rows, " values");
  return make_blockwise_column<double>(ColumnKind::kNumber, n_rows, [=](RowList rows, double* out) {
    const auto* sorted_rows = static_cast<const std::int32_t*>(row_indices.view.data);
    const auto find_first_entry = [&](std::size_t row) {
      return count_below(sorted_rows, row_indices.n_rows, static_cast<std::int32_t>(row));
    };
    std::fill_n(out, rows.size, default_value);
    // A run of consecutive rows needs only one binary search.
    for (std::size_t i = 0, run_length = rows.indices ? 1 : rows.size; i < rows.size;
         i += run_length) {
      for (auto entry = find_first_entry(rows[i]); entry < row_indices.n_rows; ++entry) {
        const std::size_t offset = sorted_rows[entry] - rows[i];
        if (offset >= run_length) break;
        out[i + offset] = read_number(values.view, entry);
      }
    }
  });
}

Column make_chunked_column(std::vector<Column> chunks) {
  if (chunks.size() == 1) return chunks[0];
  ColumnView nonempty_view = make_all_missing_view();
  std::size_t n_rows = 0;
  for (const Column& chunk : chunks) {
    n_rows += chunk.n_rows;
    if (chunk.view.kind != ColumnKind::kEmpty) nonempty_view = chunk.view;
  }
  if (nonempty_view.kind == ColumnKind::kEmpty) return make_empty_column(n_rows);
  Column column = nonempty_view.kind == ColumnKind::kText
                      ? make_chunk_reader<std::string_view>(nonempty_view.kind, std::move(chunks))
                      : make_chunk_reader<double>(nonempty_view.kind, std::move(chunks));
  column.view.is_categorical = nonempty_view.is_categorical;
  return column;
}

}  // namespace hornbeam
