// Bins a column by sorting all its rows. This is used if `max_bins` is above 255 or unlimited;
// otherwise the edges come from a sample.
#pragma once

#include <cstdint>

#include "data/binning/bin_mapper.hpp"
#include "data/columns/read_column.hpp"
#include "util/buffer.hpp"

namespace hornbeam {

struct ColumnBinning {
  BinMapper mapper;
  Buffer<std::uint32_t> bins;  ///< By sample index. Empty if the bins fit in one byte.
};

/// Gives each distinct value its own bin or, if there are over `max_bins`, applies `group_runs`.
ColumnBinning bin_column_exactly(ColumnView column, const RowSet& rows, std::size_t max_bins);

}  // namespace hornbeam
