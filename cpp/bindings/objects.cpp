// Reads columns and rows of Python objects. Strings are copied, because another thread may free
// them while the GIL is released.
#include <pybind11/stl.h>

#include <cmath>

#include "tables.hpp"

namespace hornbeam::python {
namespace {

struct Value {
  ColumnKind kind = ColumnKind::kEmpty;
  double number = NAN;
  std::string_view text = {};
};

/// Replaces Python's UnicodeEncodeError, which does not show the text, with an error that does.
[[noreturn]] void throw_encoding_error(PyObject* text) {
  const py::error_already_set original;
  py::module_::import("hornbeam._data.unicode")
      .attr("check_encodable")(py::make_tuple(py::handle(text)), "it has the value");
  throw original;
}

/// Converts Python objects to values.
class ValueReader {
 public:
  /// `convert` returns None, a str, a float, or the `TimeValue` tuple of _data/values.py.
  explicit ValueReader(py::handle convert) : convert_(convert) {}

  /// The `text` of the result is valid until the next call.
  Value operator()(PyObject* object) {
    if (PyFloat_Check(object)) return make_number(PyFloat_AS_DOUBLE(object));
    if (PyUnicode_Check(object)) {
      Py_ssize_t size = 0;
      const char* bytes = PyUnicode_AsUTF8AndSize(object, &size);
      if (!bytes) throw_encoding_error(object);
      return {ColumnKind::kText, NAN, {bytes, static_cast<std::size_t>(size)}};
    }
    if (PyLong_Check(object)) {
      const double number = PyLong_AsDouble(object);
      if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
      return make_number(number);
    }
    if (object == Py_None) return {};
    converted_ = convert_(py::handle(object));
    if (!PyTuple_Check(converted_.ptr())) return (*this)(converted_.ptr());
    using Ticks = std::int64_t;
    const auto [kind, ticks, numerator, denominator] =
        converted_.cast<std::tuple<int, Ticks, Ticks, Ticks>>();
    return make_number(convert_to_seconds(ticks, {numerator, denominator}),
                       static_cast<ColumnKind>(kind));
  }

 private:
  static Value make_number(double number, ColumnKind kind = ColumnKind::kNumber) {
    return {std::isnan(number) ? ColumnKind::kEmpty : kind, number};
  }

  py::handle convert_;
  py::object converted_;
};

/// Stores copies of strings at stable addresses.
class StringArena {
 public:
  std::string_view copy(std::string_view text) {
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() <= text.size()) {
      const std::size_t size = std::size_t{256} << std::min<std::size_t>(blocks_.size(), 12);
      blocks_.emplace_back().reserve(std::max(size, text.size()));
    }
    std::vector<char>& block = blocks_.back();
    block.insert(block.end(), text.begin(), text.end());
    return {block.data() + block.size() - text.size(), text.size()};
  }

 private:
  std::vector<std::vector<char>> blocks_;
};

std::string format_repr(PyObject* object) { return py::str("{!r:.60}").format(py::handle(object)); }

}  // namespace

Column read_object_column(const py::array& objects, py::handle convert) {
  struct Storage {
    std::vector<double> numbers;
    std::vector<std::string_view> texts;
    StringArena arena;
  };
  if (objects.dtype().kind() != 'O' || objects.ndim() != 1)
    throw py::type_error("expected a column of objects");
  const auto n_rows = static_cast<std::size_t>(objects.size());
  const auto get_object = [data = static_cast<const char*>(objects.data()),
                           stride = objects.strides(0)](std::size_t row) {
    PyObject* object;
    std::memcpy(&object, data + static_cast<py::ssize_t>(row) * stride, sizeof object);
    return object ? object : Py_None;
  };
  const auto storage = std::make_shared<Storage>();
  ValueReader read_value(convert);
  ColumnKind kind = ColumnKind::kEmpty;
  std::size_t first_row = 0;  // The first row with a non-missing value.
  for (std::size_t row = 0; row < n_rows; ++row) {
    if (row % (1 << 20) == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (row + 8 < n_rows) __builtin_prefetch(get_object(row + 8));
    const Value value = read_value(get_object(row));
    if (value.kind == ColumnKind::kEmpty) continue;
    if (kind == ColumnKind::kEmpty) {
      kind = value.kind;
      first_row = row;
      if (kind == ColumnKind::kText) {
        storage->texts.resize(n_rows);
      } else {
        storage->numbers.resize(n_rows, NAN);
      }
    }
    if (value.kind != kind) {
      throw py::value_error("it mixes " + format_repr(get_object(first_row)) + " with " +
                            format_repr(get_object(row)) + ", at row " + std::to_string(row) +
                            "; convert it to one type, such as numbers with "
                            "pandas.to_numeric(column, errors=\"coerce\"), or text");
    }
    if (kind == ColumnKind::kText) {
      storage->texts[row] = storage->arena.copy(value.text);
    } else {
      storage->numbers[row] = value.number;
    }
  }
  if (kind == ColumnKind::kEmpty) return make_empty_column(n_rows);
  ColumnView view = kind == ColumnKind::kText ? ColumnView::of(storage->texts.data())
                                              : ColumnView::of(storage->numbers.data());
  view.kind = kind;
  return {view, n_rows, storage};
}

Table read_dict_row(const py::dict& row, const py::list& names, py::handle convert) {
  struct Storage {
    std::vector<Value> values;
    StringArena arena;
  };
  const auto storage = std::make_shared<Storage>();
  Table table{1, names.size(), {}, {}, storage};
  storage->values.reserve(table.n_columns);
  table.views.reserve(table.n_columns);
  ValueReader read_value(convert);
  for (const py::handle name : names) {
    PyObject* object = PyDict_GetItemWithError(row.ptr(), name.ptr());
    if (!object && PyErr_Occurred()) throw py::error_already_set();
    if (!object) throw py::key_error();
    Value& value = storage->values.emplace_back(read_value(object));
    if (value.kind == ColumnKind::kText) value.text = storage->arena.copy(value.text);
    table.views.push_back(value.kind == ColumnKind::kText ? ColumnView::of(&value.text)
                                                          : ColumnView::of(&value.number));
    table.views.back().kind = value.kind;
  }
  return table;
}

}  // namespace hornbeam::python
