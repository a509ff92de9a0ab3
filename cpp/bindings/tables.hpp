// The tables that Python passes to the core. A numeric matrix is passed as a NumPy array, and any
// other table as a `Table`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arrays.hpp"
#include "hornbeam/cluster.hpp"
#include "hornbeam/columns.hpp"

namespace hornbeam::python {

/// Column views or a sparse matrix, and the `owner` of their memory. The owner may hold Python
/// objects, so destroying a `Table` requires the GIL.
struct Table {
  std::size_t n_rows = 0;
  std::size_t n_columns = 0;
  std::vector<ColumnView> views;
  std::optional<SparseRows> sparse;
  std::shared_ptr<const void> owner;
  const Shard* shard = nullptr;  ///< If set, `views` only describes the shape.

  TableView view() const;
};

/// `table` is a NumPy array or a `Table`, and must outlive the view.
inline TableView make_table_view(py::handle table) {
  return py::isinstance<py::array>(table)
             ? make_matrix_view(py::reinterpret_borrow<py::array>(table))
             : table.cast<const Table&>().view();
}

/// These copy the values of Python objects. They call `convert` on any object that is not a str,
/// float, int or None.
Column read_object_column(const py::array& objects, py::handle convert);
Table read_dict_row(const py::dict& row, const py::list& names, py::handle convert);

}  // namespace hornbeam::python
