// Typed, strided views of the caller's tables, through which all training and prediction input is
// read. A view never owns or copies the data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace hornbeam {

/// How a column's values are stored.
enum class DataType : std::uint8_t {
  kFloat32,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kText,    ///< UTF-8 `std::string_view`s. A view with null data is a missing value.
  kReader,  ///< `data` points to a ColumnReader.
  kSparse,  ///< `data` points to a SparseRows, and `stride` is the column index.
};

/// The logical type of a column. Times and durations are stored as seconds.
enum class ColumnKind : std::uint8_t {
  kNumber = 0,
  kText = 1,
  kLocalTime = 2,  ///< A date or a time without a zone, since 1970-01-01.
  kInstant = 3,    ///< A time with a zone, since 1970-01-01 UTC.
  kDuration = 4,
  kTimeOfDay = 5,
  kEmpty = 6,  ///< Every value is missing.
};

/// `size` row indices: those from `indices[offset]` on or, if `indices` is null, consecutive ones
/// from `offset` on.
struct RowList {
  const std::uint32_t* indices;
  std::size_t offset;
  std::size_t size;

  std::size_t operator[](std::size_t i) const { return indices ? indices[offset + i] : offset + i; }
};

/// Reads a column that is not a plain array. It must be thread-safe. columns.hpp creates readers
/// for common formats.
class ColumnReader {
 public:
  static constexpr std::size_t kMaxBlockRows = 256;  ///< The maximum `rows.size` for `read`.

  virtual ~ColumnReader() = default;
  /// Writes one value for each of `rows` to `out`: for a text column a `std::string_view` that
  /// stays valid as long as the reader, and otherwise a `double`.
  virtual void read(RowList rows, void* out) const = 0;
};

template <class T>
constexpr DataType get_data_type() {
  static_assert(std::is_integral_v<T> || std::is_same_v<T, float> || std::is_same_v<T, double>);
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::kFloat32 : DataType::kFloat64;
  const DataType smallest_type = std::is_signed_v<T> ? DataType::kInt8 : DataType::kUint8;
  const int log2_size = (sizeof(T) >= 2) + (sizeof(T) >= 4) + (sizeof(T) >= 8);
  return static_cast<DataType>(static_cast<int>(smallest_type) + log2_size);
}

/// A column whose values are `stride` bytes apart. The stride may be zero or negative, and the data
/// may be unaligned. NaN is a missing value.
struct ColumnView {
  const void* data = nullptr;
  std::ptrdiff_t stride = 0;
  DataType type = DataType::kFloat64;
  ColumnKind kind = ColumnKind::kNumber;
  bool is_categorical = false;  ///< Text is categorical even if this is false.

  template <class T>
  static ColumnView of(const T* values) {
    return {values, sizeof(T), get_data_type<T>()};
  }
  static ColumnView of(const std::string_view* values) {
    return {values, sizeof *values, DataType::kText, ColumnKind::kText};
  }
};

/// A matrix in compressed sparse row (CSR) format, as three numeric arrays. An absent entry is 0.
struct SparseRows {
  /// The first entry of each row, followed by the end of the last row. int32 or int64.
  ColumnView row_offsets;
  ColumnView column_indices;  ///< By entry, ascending within a row. int32 or int64.
  ColumnView values;          ///< By entry.
  std::size_t n_entries = 0;  ///< The length of `column_indices` and `values`.
  double absent_value = 0;    ///< Leave it at 0: prediction sets it in a copy, from the model.
};

/// A table of columns that all have `n_rows` values.
class TableView {
 public:
  /// A dense matrix whose columns are `column_stride` bytes apart.
  TableView(std::size_t n_rows, std::size_t n_columns, ColumnView first_column,
            std::ptrdiff_t column_stride)
      : n_rows_(n_rows),
        n_columns_(n_columns),
        first_column_(first_column),
        column_stride_(column_stride) {}

  /// Independent columns of any types. `columns` must outlive the view.
  TableView(std::size_t n_rows, const std::vector<ColumnView>& columns)
      : n_rows_(n_rows), n_columns_(columns.size()), columns_(columns.data()) {}
  TableView(std::size_t, std::vector<ColumnView>&&) = delete;

  /// A sparse matrix, which must outlive the view.
  TableView(std::size_t n_rows, std::size_t n_columns, const SparseRows* matrix)
      : TableView(n_rows, n_columns, {matrix, 0, DataType::kSparse}, 0) {}

  /// One column.
  TableView(std::size_t n_rows, ColumnView single_column)
      : TableView(n_rows, 1, single_column, 0) {}

  template <class T>
  static TableView row_major(const T* data, std::size_t n_rows, std::size_t n_columns) {
    const auto row_stride = static_cast<std::ptrdiff_t>(n_columns * sizeof(T));
    return {n_rows, n_columns, {data, row_stride, get_data_type<T>()}, sizeof(T)};
  }

  std::size_t n_rows() const { return n_rows_; }
  std::size_t n_columns() const { return n_columns_; }

  /// Zero unless the table is a dense matrix.
  std::ptrdiff_t column_stride() const { return column_stride_; }

  /// Null unless the table is a sparse matrix.
  const SparseRows* sparse() const {
    return first_column_.type == DataType::kSparse
               ? static_cast<const SparseRows*>(first_column_.data)
               : nullptr;
  }

  /// Whether the table is a dense or sparse matrix of non-categorical numbers.
  bool is_numeric_matrix() const {
    return !columns_ && first_column_.kind == ColumnKind::kNumber && !first_column_.is_categorical;
  }

  ColumnView column(std::size_t index) const {
    if (columns_) return columns_[index];
    ColumnView column = first_column_;
    if (sparse()) {
      column.stride = static_cast<std::ptrdiff_t>(index);
      return column;
    }
    const std::ptrdiff_t offset = static_cast<std::ptrdiff_t>(index) * column_stride_;
    column.data = static_cast<const char*>(first_column_.data) + offset;
    return column;
  }

 private:
  std::size_t n_rows_;
  std::size_t n_columns_;
  const ColumnView* columns_ = nullptr;
  ColumnView first_column_;
  std::ptrdiff_t column_stride_ = 0;
};

}  // namespace hornbeam
