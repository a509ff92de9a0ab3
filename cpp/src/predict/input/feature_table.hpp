// Row-wise access to the output of a FeatureReader, in the form that the split functions of
// model/conditions.hpp expect.
#pragma once

#include <cstdint>

#include "data/columns/read_column.hpp"
#include "model/conditions.hpp"

namespace hornbeam {

class FeatureTable {
 public:
  explicit FeatureTable(const TableView& features) : table_(features) {}

  std::size_t n_rows() const { return table_.n_rows(); }

  struct Row {
    const TableView& table;
    std::size_t row;

    double value(std::size_t feature) const { return read_number(table.column(feature), row); }
    std::uint32_t category(std::size_t column) const {
      return static_cast<const std::uint32_t*>(table.column(column).data)[row];
    }
  };

  Row operator[](std::size_t row) const { return {table_, row}; }

  /// Calls `visit(get_row)`, where `get_row(row)` returns a Row that is specialized for the
  /// table's layout. The layout is thus dispatched once, and not for each value.
  template <class Visit>
  void visit_rows(const Visit& visit) const {
    const bool is_matrix = table_.column_stride() != 0;
    const DataType type = table_.column(0).type;
    if (is_matrix && type == DataType::kFloat32) return visit_matrix<float>(visit);
    if (is_matrix && type == DataType::kFloat64) return visit_matrix<double>(visit);
    visit([this](std::size_t row) { return (*this)[row]; });
  }

 private:
  template <class Element>
  struct MatrixRow : Row {
    const char* row_data;
    std::ptrdiff_t column_stride;

    double value(std::size_t column) const {
      return load_strided<Element>(row_data, column_stride, column);
    }
  };

  template <class Element, class Visit>
  void visit_matrix(const Visit& visit) const {
    const ColumnView first_column = table_.column(0);
    visit([this, row_stride = first_column.stride, column_stride = table_.column_stride(),
           data = static_cast<const char*>(first_column.data)](std::size_t row) {
      return MatrixRow<Element>{
          {table_, row}, data + static_cast<std::ptrdiff_t>(row) * row_stride, column_stride};
    });
  }

  TableView table_;
};

}  // namespace hornbeam
