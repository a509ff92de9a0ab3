// Reads a block of rows into one array of doubles per feature, the input format of the explanation
// algorithms. Categories are stored as doubles too.
#pragma once

#include "model/conditions.hpp"
#include "predict/input/feature_reader.hpp"

namespace hornbeam {

class FeatureArrays {
 public:
  /// Arrays are padded with zeros to a multiple of this size, which is the widest SIMD vector.
  static constexpr std::size_t kPadding = 8;

  /// `reader` and `features` must outlive this object. The arrays of `features` are followed by
  /// `n_extra_arrays` arrays for the caller to fill.
  FeatureArrays(const FeatureReader& reader, const std::vector<std::uint32_t>& features,
                std::size_t n_extra_arrays = 0)
      : reader_(reader), features_(features), n_extra_arrays_(n_extra_arrays) {}

  /// `table` must have been validated. If `rows` has an index list, `features` must include the
  /// source columns of its derived and encoded features.
  void read_rows(const TableView& table, RowList rows);

  std::size_t n_rows() const { return n_rows_; }
  std::size_t stride() const { return ceil_divide(n_rows_, kPadding) * kPadding; }
  /// Returns the array of `features[index]`.
  double* operator[](std::size_t index) { return &values_[index * stride()]; }
  const double* operator[](std::size_t index) const { return &values_[index * stride()]; }

 private:
  const FeatureReader& reader_;
  const std::vector<std::uint32_t>& features_;
  std::size_t n_extra_arrays_;
  std::size_t n_rows_ = 0;
  Buffer<double> values_;
  FeatureColumns gathered_columns_;
  FeatureReader::Buffers reader_buffers_;
};

/// Copies `rows` of the columns in the ascending list `features` to `storage`, and returns a view
/// of the copy. All other columns of the view are missing.
TableView gather_rows(const FeatureReader& reader, TableView table,
                      const std::vector<std::uint32_t>& features, RowList rows,
                      FeatureColumns& storage);

/// Returns the features that splits read and their source columns, in ascending order.
std::vector<std::uint32_t> list_used_features(const Model& model);

/// One row of a set of feature arrays, as a `Row` for the functions of model/conditions.hpp.
struct ArrayRow {
  const double* const* arrays;  ///< Indexed by feature.
  std::size_t row;

  double value(std::size_t feature) const { return arrays[feature][row]; }
  std::uint32_t category(std::size_t column) const {
    return static_cast<std::uint32_t>(value(column));
  }
};

}  // namespace hornbeam
