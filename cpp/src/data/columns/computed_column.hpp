// Adapters that turn a function into a Column whose values are computed when they are read.
#pragma once

#include <cmath>
#include <utility>

#include "hornbeam/columns.hpp"

namespace hornbeam {

template <class Value>
constexpr Value kMissingValue = {};
template <>
inline constexpr double kMissingValue<double> = NAN;

/// Returns a column whose values come from `read(rows, out)`, which must own all data that it uses.
/// `Value` is `std::string_view` for text, and otherwise `double`.
template <class Value, class Read>
Column make_blockwise_column(ColumnKind kind, std::size_t n_rows, Read read) {
  struct Reader final : ColumnReader {
    explicit Reader(Read function) : read_values(std::move(function)) {}
    void read(RowList rows, void* out) const override {
      read_values(rows, static_cast<Value*>(out));
    }

    Read read_values;
  };
  const std::shared_ptr<const ColumnReader> reader = std::make_shared<Reader>(std::move(read));
  return {{reader.get(), 0, DataType::kReader, kind}, n_rows, reader};
}

/// Like `make_blockwise_column`, with values from `get_value(row)`.
template <class GetValue>
Column make_rowwise_column(ColumnKind kind, std::size_t n_rows, GetValue get_value) {
  using Value = decltype(get_value(std::size_t{}));
  return make_blockwise_column<Value>(
      kind, n_rows, [get_value = std::move(get_value)](RowList rows, Value* __restrict out) {
        for (std::size_t i = 0; i < rows.size; ++i) out[i] = get_value(rows[i]);
      });
}

}  // namespace hornbeam
