// Zero-copy views of NumPy arrays, and copies of vectors as NumPy arrays. An array must outlive its
// view.
#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "hornbeam/table.hpp"

namespace hornbeam::python {

namespace py = pybind11;

/// Returns nothing if the core cannot read `dtype` in place.
inline std::optional<DataType> find_data_type(const py::dtype& dtype) {
  const auto size = dtype.itemsize();
  // The 8-, 16-, 32- and 64-bit integer types are consecutive enumerators.
  const auto widen_to_item_size = [&](DataType byte_type) {
    return static_cast<DataType>(static_cast<int>(byte_type) + __builtin_ctzll(size));
  };
  if (dtype.byteorder() != '>') {
    if (dtype.kind() == 'f' && size == 4) return DataType::kFloat32;
    if (dtype.kind() == 'f' && size == 8) return DataType::kFloat64;
    if (dtype.kind() == 'i') return widen_to_item_size(DataType::kInt8);
    if (dtype.kind() == 'u' || dtype.kind() == 'b') return widen_to_item_size(DataType::kUint8);
  }
  return {};
}

inline DataType get_data_type(const py::array& array) {
  if (const auto type = find_data_type(array.dtype())) return *type;
  throw py::type_error("cannot read an array of " + std::string(py::str(array.dtype())) +
                       " in place");
}

/// Whether `X` can be viewed directly. This excludes subclasses, since a masked array, for example,
/// has missing values that its buffer does not show.
inline bool is_plain_matrix(py::handle X) {
  if (Py_TYPE(X.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
  const auto array = py::reinterpret_borrow<py::array>(X);
  return (array.ndim() == 1 || array.ndim() == 2) && find_data_type(array.dtype());
}

inline ColumnView make_column_view(const py::array& array, std::size_t n_rows) {
  if (array.ndim() != 1 || static_cast<std::size_t>(array.size()) != n_rows) {
    throw py::value_error("expected a one-dimensional array of length " + std::to_string(n_rows));
  }
  return {array.data(), array.strides(0), get_data_type(array)};
}

/// Treats a one-dimensional array as one row.
inline TableView make_matrix_view(const py::array& array) {
  const py::ssize_t last_axis = array.ndim() - 1;
  if (last_axis != 0 && last_axis != 1)
    throw py::value_error("expected 1 or 2 dimensions; got " + std::to_string(array.ndim()));
  return {static_cast<std::size_t>(last_axis ? array.shape(0) : 1),
          static_cast<std::size_t>(array.shape(last_axis)),
          {array.data(), array.strides(0), get_data_type(array)},
          array.strides(last_axis)};
}

template <class Value>
py::array to_array(const std::vector<Value>& values) {
  return py::array(values.size(), values.data());
}

}  // namespace hornbeam::python
