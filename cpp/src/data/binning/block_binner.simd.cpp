// The SIMD kernels of BlockBinner. Each counts the edges below every value of a block, and
// `count_edges_below` selects the fastest method for the instruction set and the number of edges.
#include "data/binning/block_binner.hpp"

#include <xsimd/xsimd.hpp>

#include "data/columns/read_column.hpp"
#include "simd/byte_shuffle.hpp"
#include "simd/table_lookup.hpp"

namespace hornbeam {
namespace {

/// Counts the edges below each value, rounded down to a multiple of `step`, by comparing one edge
/// with a vector of values. `values` and `counts` must hold `kBinningRows` items.
template <std::size_t step, class Real>
void count_steps_below(const Real* edges, std::size_t edge_count, const Real* values,
                       std::size_t value_count, SameSizeInt<Real>* counts) {
  using Values = xsimd::batch<Real>;
  using Counts = xsimd::batch<SameSizeInt<Real>>;
  constexpr std::size_t kVectors = 4;
  for (std::size_t i = 0; i < value_count; i += kVectors * Values::size) {
    Values x[kVectors];
    Counts count[kVectors];
    for (std::size_t v = 0; v < kVectors; ++v) {
      x[v] = Values::load_unaligned(values + i + v * Values::size);
      count[v] = 0;
    }
    for (std::size_t edge = step - 1; edge < edge_count; edge += step) {
      for (std::size_t v = 0; v < kVectors; ++v) {
        const auto is_below = xsimd::batch_bool_cast<SameSizeInt<Real>>(Values(edges[edge]) < x[v]);
        count[v] = xsimd::incr_if(count[v], is_below);
      }
    }
    for (std::size_t v = 0; v < kVectors; ++v) {
      (count[v] << __builtin_ctz(step)).store_aligned(counts + i + v * Values::size);
    }
  }
}

/// Calls `count_steps_below`, and then completes each count by comparing one value with a vector of
/// the next `step` edges.
template <std::size_t step, class Real>
void count_in_two_stages(const Real* edges, std::size_t edge_count, const Real* values,
                         std::size_t value_count, SameSizeInt<Real>* counts) {
  using Edges = xsimd::batch<Real>;
  count_steps_below<step>(edges, edge_count, values, value_count, counts);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < value_count; ++i) {
    std::uint64_t mask = 0;
    for (std::size_t edge = 0; edge < step; edge += Edges::size) {
      mask |= (Edges::load_aligned(edges + counts[i] + edge) < Edges(values[i])).mask() << edge;
    }
    counts[i] += __builtin_popcountll(mask);
  }
}

/// Finds the quarter of the edges that contains each value, and then compares the value only with
/// that quarter, which a byte shuffle selects in each lane.
[[maybe_unused]] void count_in_quarters(const BinEdges& edges, const float* values,
                                        std::size_t value_count, std::int32_t* counts) {
  using Values = xsimd::batch<float>;
  using Counts = xsimd::batch<std::int32_t>;
  constexpr std::size_t kVectors = 4;
  const std::size_t size = edges.quarter_size();
  const float* last_edges = edges.quarters() + 4 * (size - 1);
  const auto increment_if = [](Counts count, auto is_below) {
    return xsimd::incr_if(count, xsimd::batch_bool_cast<std::int32_t>(is_below));
  };
  for (std::size_t i = 0; i < value_count; i += kVectors * Values::size) {
    Values x[kVectors];
    Counts count[kVectors];
    ByteBatch shuffle_masks[kVectors];
    for (std::size_t v = 0; v < kVectors; ++v) {
      x[v] = Values::load_unaligned(values + i + v * Values::size);
      Counts quarter(0);
      for (std::size_t q = 0; q < 3; ++q)
        quarter = increment_if(quarter, Values(last_edges[q]) < x[v]);
      shuffle_masks[v] = xsimd::bitwise_cast<std::int8_t>(quarter * 0x04040404 + 0x03020100);
      count[v] = quarter * static_cast<std::int32_t>(size);
    }
    for (const float* edge_group = edges.quarters(); edge_group != last_edges; edge_group += 4) {
      for (std::size_t v = 0; v < kVectors; ++v) {
        count[v] = increment_if(count[v], xsimd::bitwise_cast<float>(
                                              shuffle_bytes(edge_group, shuffle_masks[v])) < x[v]);
      }
    }
    for (std::size_t v = 0; v < kVectors; ++v)
      count[v].store_aligned(counts + i + v * Values::size);
  }
}

/// Each step of a binary search depends on the previous one, so this many vectors are interleaved.
constexpr std::size_t kInterleavedVectors = 8;

template <class Real>
IndexBatch<Real> make_lane_indices() {
  return xsimd::make_iota_batch_constant<SameSizeInt<Real>>().as_batch();
}

/// A binary search in every lane, over `n_vectors` vectors of ascending edges that end in infinity.
/// It searches the odd-indexed edges first, so that only the last step selects among half of all
/// edges.
template <class Real, std::size_t n_vectors>
class LaneSearch {
  using Values = xsimd::batch<Real>;

 public:
  void load_edges(const Values* edges) {
    const IndexBatch<Real> evens = make_lane_indices<Real>() + make_lane_indices<Real>();
    Values odds[n_vectors / 2];
    for (std::size_t i = 0; i < n_vectors / 2; ++i) {
      evens_[i] = lookup_in_registers<2>(edges + 2 * i, evens);
      odds[i] = lookup_in_registers<2>(edges + 2 * i, evens + 1);
    }
    odds_.load_edges(odds);
  }

  void count_below(const Values* x, IndexBatch<Real>* counts) const {
    odds_.count_below(x, counts);
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kInterleavedVectors; ++v) {
      const auto is_below = lookup_in_registers<n_vectors / 2>(evens_, counts[v]) < x[v];
      counts[v] = xsimd::incr_if(counts[v] + counts[v],
                                 xsimd::batch_bool_cast<SameSizeInt<Real>>(is_below));
    }
  }

 private:
  Values evens_[n_vectors / 2];
  LaneSearch<Real, n_vectors / 2> odds_;
};

template <class Real>
class LaneSearch<Real, 2> {
  using Values = xsimd::batch<Real>;

 public:
  void load_edges(const Values* edges) {
    edges_[0] = edges[0];
    edges_[1] = edges[1];
  }

  void count_below(const Values* x, IndexBatch<Real>* counts) const {
    for (std::size_t v = 0; v < kInterleavedVectors; ++v) counts[v] = 0;
#pragma GCC unroll 8
    for (SameSizeInt<Real> step = Values::size; step > 0; step /= 2) {
      // Rotated so that a count indexes the last edge of its next step.
      const IndexBatch<Real> indices = make_lane_indices<Real>() + (step - 1);
      const Values rotated_edges[] = {
          lookup_in_registers<2>(edges_, indices),
          lookup_in_registers<2>(edges_, indices + SameSizeInt<Real>{Values::size})};
#pragma GCC unroll 8
      for (std::size_t v = 0; v < kInterleavedVectors; ++v) {
        const auto is_below = lookup_in_registers<2>(rotated_edges, counts[v]) < x[v];
        counts[v] = xsimd::select(xsimd::batch_bool_cast<SameSizeInt<Real>>(is_below),
                                  counts[v] + step, counts[v]);
      }
    }
  }

 private:
  Values edges_[2];
};

template <std::size_t n_vectors = 2, class Real>
void search_in_lanes(const Real* edges, std::size_t edge_count, const Real* values,
                     std::size_t value_count, SameSizeInt<Real>* counts) {
  using Values = xsimd::batch<Real>;
  if constexpr (n_vectors * Values::size <= kMaxEdges) {
    if (edge_count >= n_vectors * Values::size)
      return search_in_lanes<2 * n_vectors>(edges, edge_count, values, value_count, counts);
  }
  Values table[n_vectors];
  for (std::size_t i = 0; i < n_vectors; ++i) {
    table[i] = i * Values::size < edge_count ? Values::load_aligned(edges + i * Values::size)
                                             : Values(std::numeric_limits<Real>::infinity());
  }
  LaneSearch<Real, n_vectors> search;
  search.load_edges(table);
  for (std::size_t i = 0; i < value_count; i += kInterleavedVectors * Values::size) {
    Values x[kInterleavedVectors];
    IndexBatch<Real> results[kInterleavedVectors];
    for (std::size_t v = 0; v < kInterleavedVectors; ++v)
      x[v] = Values::load_unaligned(values + i + v * Values::size);
    search.count_below(x, results);
    for (std::size_t v = 0; v < kInterleavedVectors; ++v)
      results[v].store_aligned(counts + i + v * Values::size);
  }
}

template <class Real>
void count_edges_below(const BinEdges& bin_edges, const Real* edges, const Real* values,
                       std::size_t value_count, SameSizeInt<Real>* counts) {
  constexpr std::size_t kLanes = xsimd::batch<Real>::size;
  const std::size_t edge_count = bin_edges.size();
  if constexpr (kHasRegisterLookup) {
    if (edge_count >= 8) return search_in_lanes(edges, edge_count, values, value_count, counts);
  } else if constexpr (kHasByteShuffle && std::is_same_v<Real, float>) {
    if (edge_count >= 8 && edge_count < 96)
      return count_in_quarters(bin_edges, values, value_count, counts);
  }
  if (edge_count <= 4 * kLanes + 4)
    return count_steps_below<1>(edges, edge_count, values, value_count, counts);
  if (edge_count <= 192)
    return count_in_two_stages<std::max<std::size_t>(8, kLanes)>(edges, edge_count, values,
                                                                 value_count, counts);
  count_in_two_stages<16>(edges, edge_count, values, value_count, counts);
}

template <class Real>
void find_bins_as(const BinEdges& bin_edges, const Real* edges, ColumnView column,
                  BinningBlock rows, std::uint8_t* bins) {
  alignas(64) Real value_buffer[kBinningRows];
  alignas(64) SameSizeInt<Real> counts[kBinningRows];
  const std::size_t value_count = rows.sample_range.size();
  const Real* values = value_buffer;
  if (value_count == kBinningRows && !rows.row_indices && is_array_of<Real>(column)) {
    values = static_cast<const Real*>(column.data) + rows.sample_range.begin;
  } else {
    read_column(column, rows.row_indices, rows.sample_range, value_buffer);
    for (std::size_t i = value_count; i < kBinningRows; ++i) value_buffer[i] = 0;
  }
  count_edges_below(bin_edges, edges, values, value_count, counts);
  for (std::size_t i = 0; i < value_count; ++i) {
    // No edge is below NaN, so NaN gets bin 0.
    bins[i] = static_cast<std::uint8_t>(counts[i] + (values[i] == values[i]));
  }
}

HORNBEAM_KERNEL void find_bins(const BinEdges& edges, ColumnView column, BinningBlock rows,
                               std::uint8_t* bins) {
  if (is_exact_in_float(column.type))
    return find_bins_as(edges, edges.rounded_down(), column, rows, bins);
  find_bins_as(edges, edges.exact(), column, rows, bins);
}

template <class Real>
void transpose_strip_as(ColumnView first_column, BinningBlock rows, Real* columns) {
  constexpr std::size_t kWidth = BinningKernels::kStripBytes / sizeof(Real);
  constexpr std::size_t kTileSize = std::min(xsimd::batch<Real>::size, kWidth);
  using Values = xsimd::make_sized_batch_t<Real, kTileSize>;
  const auto transpose_tiles = [&](std::size_t i, const auto& get_row) {
    for (std::size_t column = 0; column < kWidth; column += kTileSize) {
      Values tile[kTileSize];
      for (std::size_t j = 0; j < kTileSize; ++j) {
        tile[j] = load_strided<typename Values::register_type>(
            static_cast<const char*>(first_column.data) + column * sizeof(Real),
            first_column.stride, get_row(rows.sample_range.begin + i + j));
      }
      xsimd::transpose(tile, tile + kTileSize);
      for (std::size_t j = 0; j < kTileSize; ++j)
        tile[j].store_aligned(columns + (column + j) * kBinningRows + i);
    }
  };
  std::size_t i = 0;
  for (; !rows.row_indices && i + kTileSize <= rows.sample_range.size(); i += kTileSize)
    transpose_tiles(i, [](std::size_t row) { return row; });
  for (; i < rows.sample_range.size(); i += kTileSize) {
    transpose_tiles(i, [&](std::size_t sample_index) {
      sample_index = std::min(sample_index, rows.sample_range.end - 1);
      return rows.row_indices ? rows.row_indices[sample_index] : sample_index;
    });
  }
}

HORNBEAM_KERNEL void transpose_strip(ColumnView first_column, BinningBlock rows, void* columns) {
  if (first_column.type == DataType::kFloat32)
    return transpose_strip_as(first_column, rows, static_cast<float*>(columns));
  transpose_strip_as(first_column, rows, static_cast<double*>(columns));
}

}  // namespace

template <SimdLevel>
BinningKernels BinningKernels::create() {
  return {hornbeam::transpose_strip, hornbeam::find_bins};
}
template BinningKernels BinningKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
