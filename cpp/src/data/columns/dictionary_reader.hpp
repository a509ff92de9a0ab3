// The reader of a dictionary-encoded column. Code that recognizes it can process each distinct
// value once instead of once for each row.
#pragma once

#include <utility>

#include "data/columns/read_column.hpp"
#include "hornbeam/columns.hpp"
#include "util/check.hpp"

namespace hornbeam {

class DictionaryReader : public ColumnReader {
 public:
  DictionaryReader(Column codes, Column dictionary)
      : values(std::move(dictionary)), codes_(std::move(codes)) {}

  /// Returns null if `column` is not dictionary-encoded.
  static const DictionaryReader* from_column(const ColumnView& column) {
    if (column.type != DataType::kReader) return nullptr;
    return dynamic_cast<const DictionaryReader*>(static_cast<const ColumnReader*>(column.data));
  }

  /// Writes for each of at most `kMaxBlockRows` rows 1 + its index in `values`, or 0 if it is
  /// missing.
  void read_entries(RowList rows, std::uint32_t* __restrict entries) const {
    double codes[kMaxBlockRows];
    read_rows(codes_.view, rows, codes);
    const auto value_count = static_cast<double>(values.n_rows);
    std::size_t invalid_count = 0;
    for (std::size_t i = 0; i < rows.size; ++i) {
      invalid_count += codes[i] >= value_count;
      const bool has_value = (codes[i] >= 0) & (codes[i] < value_count);
      entries[i] = static_cast<std::uint32_t>(has_value ? codes[i] + 1 : 0);
    }
    require(invalid_count == 0,
            "a categorical column has a code beyond its categories; expected codes below ",
            values.n_rows);
  }

  const Column values;

 private:
  Column codes_;
};

}  // namespace hornbeam
