// Validation of offsets, for prediction and training. An offset is a per-row value that the user
// adds to the raw scores, known as base_margin in XGBoost.
#pragma once

#include <cmath>

#include "data/columns/read_column.hpp"
#include "hornbeam/model.hpp"
#include "util/check.hpp"

namespace hornbeam {

inline void check_offset_presence(bool requires_offsets, bool has_offsets) {
  require(has_offsets || !requires_offsets,
          "offset is required because the model was fitted with an offset; pass offset=0 to "
          "predict without one");
  require(requires_offsets || !has_offsets,
          "offset is not accepted because the model was fitted without an offset; omit it");
}

/// `offsets` must have one column for each output, or one column for all outputs. Only `rows` are
/// read. Error messages append `suffix`, such as "_val", to the parameter names.
inline void check_offsets(const TableView& offsets, std::size_t n_rows, const RowSet& rows,
                          const Model& model, std::string_view suffix) {
  constexpr double kMaxMagnitude = 1e100;
  require(offsets.n_rows() == n_rows, "offset", suffix, " has ", offsets.n_rows(), " rows, but X",
          suffix, " has ", n_rows, "; pass one offset for each row");
  require(offsets.n_columns() == model.n_outputs() ||
              (offsets.n_columns() == 1 && model.link != Link::kSoftmax),
          "offset", suffix, " has ", offsets.n_columns(), " columns, but each row has ",
          model.n_outputs(), " raw scores; pass one column for each raw score");
  for (std::size_t output = 0; output < offsets.n_columns(); ++output) {
    const ColumnView column = offsets.column(output);
    for (std::size_t sample = 0; sample < rows.size(); ++sample) {
      const std::size_t row = rows[sample];
      const double offset = read_number(column, row);
      require(std::abs(offset) <= kMaxMagnitude, "offset", suffix, " is ", offset, " at row ", row,
              "; expected a finite value with a magnitude of at most ", kMaxMagnitude);
    }
  }
}

}  // namespace hornbeam
