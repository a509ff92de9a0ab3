#include "explain/feature_arrays.hpp"

namespace hornbeam {

TableView gather_rows(const FeatureReader& reader, TableView table,
                      const std::vector<std::uint32_t>& features, RowList rows,
                      FeatureColumns& storage) {
  SparseRows matrix;
  if (table.sparse()) {
    matrix = *table.sparse();
    matrix.absent_value = reader.absent_value();
    table = {table.n_rows(), table.n_columns(), &matrix};
  }
  storage.reset({rows.size, table.n_columns(), make_all_missing_view(), 0});
  for (const std::uint32_t column : features) {
    if (column >= table.n_columns()) break;
    const ColumnView source = table.column(column);
    const auto copy_column = [&](auto* out) {
      using Value = std::remove_pointer_t<decltype(out)>;
      for_each_value_block<Value>(source, rows,
                                  [&](const Value* values, std::size_t offset, std::size_t count) {
                                    std::copy_n(values, count, out + offset);
                                  });
      ColumnView view = ColumnView::of(out);
      view.kind = source.kind;
      storage.set_column(column, view);
    };
    if (source.type == DataType::kFloat32 && source.kind == ColumnKind::kNumber) {
      // Keep the type, because the Predictor bins floats twice as fast as doubles.
      read_column(source, rows.indices, {rows.offset, rows.offset + rows.size},
                  storage.allocate_column<float>(column));
    } else {
      source.kind == ColumnKind::kText
          ? copy_column(storage.allocate_column<std::string_view>(column))
          : copy_column(storage.allocate_column<double>(column));
    }
  }
  return storage.view();
}

void FeatureArrays::read_rows(const TableView& table, RowList rows) {
  const TableView features =
      rows.indices
          ? reader_.read_features(gather_rows(reader_, table, features_, rows, gathered_columns_),
                                  {0, rows.size}, reader_buffers_)
          : reader_.read_features(table, {rows.offset, rows.offset + rows.size}, reader_buffers_);
  n_rows_ = rows.size;
  ensure_size(values_, (features_.size() + n_extra_arrays_) * stride());
  for (std::size_t i = 0; i < features_.size(); ++i) {
    double* out = (*this)[i];
    read_column(features.column(features_[i]), nullptr, {0, n_rows_}, out);
    std::fill(out + n_rows_, out + stride(), 0);
  }
}

std::vector<std::uint32_t> list_used_features(const Model& model) {
  const std::vector<bool> is_used = mark_features_in_use(model);
  std::vector<std::uint32_t> features;
  for (std::uint32_t feature = 0; feature < is_used.size(); ++feature) {
    if (is_used[feature]) features.push_back(feature);
  }
  return features;
}

}  // namespace hornbeam
