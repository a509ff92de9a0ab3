#include "tables.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings.hpp"

namespace hornbeam::python {
namespace {

Column view_array_column(const py::array& array) {
  const auto n_rows = static_cast<std::size_t>(array.size());
  return {make_column_view(array, n_rows), n_rows, std::make_shared<py::array>(array)};
}

Column import_arrow_stream(const py::capsule& stream) {
  void* pointer = PyCapsule_GetPointer(stream.ptr(), "arrow_array_stream");
  if (!pointer) throw py::error_already_set();
  return import_arrow_column(*static_cast<ArrowArrayStream*>(pointer));
}

Table make_column_table(std::size_t n_rows, std::vector<Column> columns) {
  Table table{n_rows, columns.size(), {}, {}, {}};
  for (const Column& column : columns) {
    if (column.n_rows != n_rows) {
      throw py::value_error("a column has length " + std::to_string(column.n_rows) +
                            ", but the table has " + std::to_string(n_rows) + " rows");
    }
    table.views.push_back(column.view);
  }
  table.owner = std::make_shared<std::vector<Column>>(std::move(columns));
  return table;
}

Table make_csr_table(std::size_t n_rows, std::size_t n_columns, const py::array& indptr,
                     const py::array& indices, const py::array& values) {
  const auto n_entries = static_cast<std::size_t>(values.size());
  const SparseRows matrix{make_column_view(indptr, n_rows + 1),
                          make_column_view(indices, n_entries), make_column_view(values, n_entries),
                          n_entries};
  const auto owner = std::make_shared<py::tuple>(py::make_tuple(indptr, indices, values));
  return {n_rows, n_columns, {}, matrix, owner};
}

/// Returns a column's type and its values: a list for text, and otherwise a float64 array.
py::tuple copy_column_values(py::handle X, std::size_t index) {
  const TableView table = make_table_view(X);
  if (index >= table.n_columns()) throw py::index_error();
  const Column column{table.column(index), table.n_rows(), {}};
  if (column.view.kind != ColumnKind::kText)
    return py::make_tuple(column.view.kind, to_array(copy_numbers(column)));
  py::list texts;
  for (const std::string_view text : copy_strings(column))
    texts.append(text.data() ? py::cast(text) : py::none());
  return py::make_tuple(ColumnKind::kText, texts);
}

}  // namespace

TableView Table::view() const {
  if (sparse) return {n_rows, n_columns, &*sparse};
  return {n_rows, views};
}

void bind_tables(py::module_& module) {
  py::native_enum<ColumnKind>(module, "ColumnType", "enum.IntEnum")
      .value("number", ColumnKind::kNumber)
      .value("text", ColumnKind::kText)
      .value("local_time", ColumnKind::kLocalTime)
      .value("instant", ColumnKind::kInstant)
      .value("duration", ColumnKind::kDuration)
      .value("time_of_day", ColumnKind::kTimeOfDay)
      .value("empty", ColumnKind::kEmpty)
      .finalize();
  py::class_<Column>(module, "Column")
      .def_property_readonly("type", [](const Column& column) { return column.view.kind; })
      .def_static("from_numbers", view_array_column)
      .def_static("from_objects", read_object_column)
      .def_static("from_arrow", import_arrow_stream)
      .def_static("from_dictionary", make_dictionary_column)
      .def_static("from_sparse", make_sparse_column)
      .def_static("from_ticks", [](const py::array& ticks, ColumnKind kind, std::int64_t numerator,
                                   std::int64_t denominator) {
        return make_time_column(view_array_column(ticks), {numerator, denominator}, kind);
      });
  module.def("copy_column_values", copy_column_values);
  py::class_<Table>(module, "Table")
      .def_static("from_columns", make_column_table)
      .def_static("from_csr", make_csr_table)
      .def_static("from_dict", read_dict_row)
      .def_property_readonly(
          "shape", [](const Table& table) { return std::pair(table.n_rows, table.n_columns); });
}

}  // namespace hornbeam::python
