// A table in the form that splits read: each categorical column is an array of uint32 category
// indices, every other column holds numbers, and derived features follow the columns. Columns that
// need no conversion are not copied.
#pragma once

#include <vector>

#include "data/columns/read_column.hpp"
#include "util/buffer.hpp"

namespace hornbeam {

class FeatureColumns {
 public:
  /// Starts again from `table`, which must outlive this object. Allocated arrays are reused.
  void reset(const TableView& table) {
    table_ = table;
    views_.clear();
    n_arrays_ = 0;
  }

  FeatureColumns() = default;
  explicit FeatureColumns(const TableView& table) : table_(table) {}

  /// The result is valid until the next call of a non-const method.
  TableView view() const { return views_.empty() ? table_ : TableView(table_.n_rows(), views_); }

  /// Replaces a feature, or appends one if `feature` equals the number of features.
  void set_column(std::size_t feature, ColumnView view) {
    for (std::size_t i = views_.size(); i < table_.n_columns(); ++i)
      views_.push_back(table_.column(i));
    if (feature == views_.size()) views_.emplace_back();
    views_[feature] = view;
  }

  /// Like `set_column`, with a new uninitialized array of one value for each row, which it returns.
  template <class Value>
  Value* allocate_column(std::size_t feature) {
    if (n_arrays_ == arrays_.size()) arrays_.emplace_back();
    Buffer<std::byte>& array = arrays_[n_arrays_++];
    const std::size_t n_bytes = table_.n_rows() * sizeof(Value);
    if (array.size() < n_bytes) array = Buffer<std::byte>(n_bytes);
    auto* values = reinterpret_cast<Value*>(array.data());
    set_column(feature, ColumnView::of(values));
    return values;
  }

  const std::uint32_t* categories(std::size_t column) const {
    return static_cast<const std::uint32_t*>(views_[column].data);
  }

 private:
  TableView table_{0, ColumnView()};
  std::vector<ColumnView> views_;
  std::vector<Buffer<std::byte>> arrays_;
  std::size_t n_arrays_ = 0;
};

/// Calls `visit(keys, offset, count)` for each block of `rows`, where `offset` is an index into
/// `rows`. `Key` is `std::string_view` or `double`.
template <class Key, class Visit>
void for_each_value_block(const ColumnView& column, RowList rows, const Visit& visit) {
  constexpr std::size_t kMaxKeyCount = ColumnReader::kMaxBlockRows;
  if (std::is_same_v<Key, std::string_view> && column.type == DataType::kText && rows.size == 1) {
    // Initializing a block of string views would dominate the time to predict a single row.
    const auto key = load_strided<Key>(column.data, column.stride, rows[0]);
    return visit(&key, 0, 1);
  }
  Key keys[kMaxKeyCount];
  for (std::size_t offset = 0; offset < rows.size; offset += kMaxKeyCount) {
    const std::size_t count = std::min(kMaxKeyCount, rows.size - offset);
    read_rows(column, {rows.indices, rows.offset + offset, count}, keys);
    visit(keys, offset, count);
  }
}

}  // namespace hornbeam
