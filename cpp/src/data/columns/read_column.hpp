// Functions that read the values of a ColumnView of any type. A column is *indirect* if it is not
// an array, that is, if it has a ColumnReader or belongs to a sparse matrix.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "hornbeam/table.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

/// An ascending subset of a table's rows. A row's *sample index* is its index in the subset.
class RowSet {
 public:
  explicit RowSet(std::size_t row_count = 0) : size_(row_count) {}
  explicit RowSet(std::vector<std::uint32_t> rows)
      : size_(rows.size()), indices_(std::move(rows)) {}

  std::size_t size() const { return size_; }
  /// Null if each sample index equals its row index.
  const std::uint32_t* indices() const { return indices_.empty() ? nullptr : indices_.data(); }
  RowList as_row_list() const { return {indices(), 0, size_}; }
  std::uint32_t operator[](std::size_t sample_index) const {
    return indices_.empty() ? static_cast<std::uint32_t>(sample_index) : indices_[sample_index];
  }

 private:
  std::size_t size_;
  std::vector<std::uint32_t> indices_;
};

/// Calls `visit` with a zero of the C++ type that `type` denotes, or with a double if it is not a
/// numeric type.
template <class Visitor>
auto visit_type(DataType type, const Visitor& visit) {
  switch (type) {
    case DataType::kFloat32: return visit(float{});
    case DataType::kInt8: return visit(std::int8_t{});
    case DataType::kInt16: return visit(std::int16_t{});
    case DataType::kInt32: return visit(std::int32_t{});
    case DataType::kInt64: return visit(std::int64_t{});
    case DataType::kUint8: return visit(std::uint8_t{});
    case DataType::kUint16: return visit(std::uint16_t{});
    case DataType::kUint32: return visit(std::uint32_t{});
    case DataType::kUint64: return visit(std::uint64_t{});
    default: break;
  }
  return visit(double{});
}

inline bool is_numeric_array(DataType type) { return type < DataType::kText; }

inline bool is_timestamp(ColumnKind kind) {
  return kind == ColumnKind::kLocalTime || kind == ColumnKind::kInstant;
}

inline std::size_t get_type_size(DataType type) {
  return visit_type(type, [](auto zero) { return sizeof zero; });
}

/// Whether a float holds every value of the type exactly.
inline bool is_exact_in_float(DataType type) {
  return type == DataType::kFloat32 || get_type_size(type) <= 2;
}

template <class T>
bool is_array_of(const ColumnView& column) {
  return column.type == get_data_type<T>() && column.stride == sizeof(T) &&
         reinterpret_cast<std::uintptr_t>(column.data) % alignof(T) == 0;
}

/// Returns a view that starts at `row`. `column` must be an array.
inline ColumnView offset_column(ColumnView column, std::size_t row) {
  column.data =
      static_cast<const char*>(column.data) + static_cast<std::ptrdiff_t>(row) * column.stride;
  return column;
}

template <class Stored>
Stored load_strided(const void* data, std::ptrdiff_t stride, std::size_t row) {
  Stored value;
  std::memcpy(&value, static_cast<const char*>(data) + static_cast<std::ptrdiff_t>(row) * stride,
              sizeof value);
  return value;
}

void read_indirect_column(const ColumnView& column, RowList rows, double* out);

void read_text(const ColumnView& column, RowList rows, std::string_view* out);

/// Whether any of `rows` has a non-missing value.
bool has_values(const ColumnView& column, RowList rows);

/// Returns a numeric column of any length in which every value is missing.
ColumnView make_all_missing_view();

inline double read_number(const ColumnView& column, std::size_t row) {
  if (!is_numeric_array(column.type)) {
    double value;
    read_indirect_column(column, {nullptr, row, 1}, &value);
    return value;
  }
  return visit_type(column.type, [&](auto zero) {
    return static_cast<double>(load_strided<decltype(zero)>(column.data, column.stride, row));
  });
}

/// Copies to `out` the values at `indices[i]` for each `i` in `samples`, or at row `i` if `indices`
/// is null. An indirect column can be read only as `double`.
template <class Real>
void read_column(ColumnView column, const std::uint32_t* indices, Range samples,
                 Real* __restrict out) {
  if constexpr (std::is_same_v<Real, double>) {
    if (!is_numeric_array(column.type))
      return read_indirect_column(column, {indices, samples.begin, samples.size()}, out);
  }
  visit_type(column.type, [&](auto zero) {
    using Stored = decltype(zero);
    const std::size_t count = samples.size();
    const auto copy_values = [&](const auto& get_value) {
      for (std::size_t i = 0; i < count; ++i)
        out[i] = static_cast<Real>(get_value(samples.begin + i));
    };
    const auto load_value = [=](std::size_t row) {
      return load_strided<Stored>(column.data, column.stride, row);
    };
    if (indices)
      return copy_values(
          [=](std::size_t sample_index) { return load_value(indices[sample_index]); });
    if (!is_array_of<Stored>(column)) return copy_values(load_value);
    copy_values(
        [array = static_cast<const Stored*>(column.data)](std::size_t row) { return array[row]; });
  });
}

/// Like `read_column`, but `Value` may also be `std::string_view`, for a text column.
template <class Value>
void read_rows(const ColumnView& column, RowList rows, Value* out) {
  if constexpr (std::is_same_v<Value, std::string_view>) {
    read_text(column, rows, out);
  } else {
    read_column(column, rows.indices, {rows.offset, rows.offset + rows.size}, out);
  }
}

}  // namespace hornbeam
