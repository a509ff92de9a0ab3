// Readers for the column formats of data frames: Arrow arrays, and timestamp, dictionary, sparse
// and chunked columns. They convert values as they are read, without copying the column.
#pragma once

#include <memory>
#include <vector>

#include "hornbeam/table.hpp"

struct ArrowArrayStream;

namespace hornbeam {

/// A view, with shared ownership of the memory that it reads.
struct Column {
  ColumnView view;
  std::size_t n_rows = 0;
  std::shared_ptr<const void> owner;
};

/// Returns a column in which every value is missing.
Column make_empty_column(std::size_t n_rows);

/// Return copies of the values of `column`. The string views stay valid as long as the column.
std::vector<double> copy_numbers(const Column& column);
std::vector<std::string_view> copy_strings(const Column& column);

/// `ticks` ticks last `seconds` seconds. At least one of the two is 1.
struct TimeUnit {
  std::int64_t seconds = 1;
  std::int64_t ticks = 1;
};

/// Equal times give the same result in every unit. INT64_MIN is a missing value, like NumPy's NaT.
double convert_to_seconds(std::int64_t ticks, TimeUnit unit);

/// `ticks` must be an array of int32 or int64.
Column make_time_column(Column ticks, TimeUnit unit, ColumnKind kind);

/// Returns a categorical column in which `codes` index `values`. A negative code is a missing
/// value.
Column make_dictionary_column(Column codes, Column values);

/// Returns a column that equals `default_value` except at `rows`, an ascending array of int32.
Column make_sparse_column(std::size_t n_rows, Column rows, Column values, double default_value);

/// Returns the concatenation of `chunks`, which must have the same kind or be empty.
Column make_chunked_column(std::vector<Column> chunks);

/// Consumes the arrays of one column from a stream of the Arrow C interface. The caller still
/// releases `stream`. Throws InvalidInput if the stream fails, or if its type is not a number, a
/// time or text.
Column import_arrow_column(ArrowArrayStream& stream);

}  // namespace hornbeam
