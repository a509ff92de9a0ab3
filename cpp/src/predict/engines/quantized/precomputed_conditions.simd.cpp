#include "predict/engines/quantized/precomputed_conditions.hpp"

#include "simd/byte_shuffle.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void look_up_branches(const std::int8_t* table, std::size_t n_groups,
                                      const std::int8_t* categories, std::int8_t* out) {
  constexpr std::size_t kVectors = 4;
  for (std::size_t row = 0; row < kBlockRows; row += kVectors * ByteBatch::size) {
    ByteBatch indices[kVectors], branches[kVectors];
    for (std::size_t i = 0; i < kVectors; ++i) {
      indices[i] = ByteBatch::load_aligned(categories + row + i * ByteBatch::size);
      branches[i] = ByteBatch(0);
    }
    for (std::size_t group = 0; group < n_groups; ++group) {
      for (std::size_t i = 0; i < kVectors; ++i) {
        branches[i] ^= shuffle_bytes(table + 16 * group, indices[i]);
        indices[i] -= 16;
      }
    }
    for (std::size_t i = 0; i < kVectors; ++i)
      branches[i].store_aligned(out + row + i * ByteBatch::size);
  }
}

HORNBEAM_KERNEL void evaluate_oblique_split(const ProjectionTerm* terms, std::size_t n_terms,
                                            const double* values, double threshold,
                                            bool missing_left, std::int8_t* out) {
  using DoubleBatch = xsimd::batch<double>;
  constexpr std::size_t kRowsPerIteration = 16, kVectors = kRowsPerIteration / DoubleBatch::size;
  for (std::size_t row = 0; row < kBlockRows; row += kRowsPerIteration) {
    DoubleBatch sums[kVectors];
    for (DoubleBatch& sum : sums) sum = DoubleBatch(0.0);
    for (const ProjectionTerm* term = terms; term != terms + n_terms; ++term) {
      for (std::size_t i = 0; i < kVectors; ++i) {
        const DoubleBatch feature_values = DoubleBatch::load_aligned(
            values + term->feature * kBlockRows + row + i * DoubleBatch::size);
        sums[i] +=
            term->weight * (term->has_imputed_value()
                                ? xsimd::select(feature_values == feature_values, feature_values,
                                                DoubleBatch(term->imputed_value))
                                : feature_values);
      }
    }
    std::uint64_t right_mask = 0;
    for (std::size_t i = 0; i < kVectors; ++i) {
      right_mask |= (missing_left ? sums[i] > threshold : ~(sums[i] <= threshold)).mask()
                    << i * DoubleBatch::size;
    }
    for (std::size_t first = 0; first < kRowsPerIteration; first += 8, right_mask >>= 8) {
      // Expands 8 bits of the mask to 8 bytes of 0 or 1, and adds the code of branch 0 to each.
      constexpr std::uint64_t kOnes = 0x0101010101010101;
      const std::uint64_t bits = (right_mask & 0xff) * kOnes & 0x8040201008040201;
      const std::uint64_t branches = ((bits + 0x7f * kOnes) >> 7 & kOnes) +
                                     static_cast<std::uint8_t>(encode_branch(0)) * kOnes;
      std::memcpy(out + row + first, &branches, sizeof branches);
    }
  }
}

}  // namespace

template <SimdLevel>
ConditionKernels ConditionKernels::create() {
  return {kHasByteShuffle ? 128 : 0, hornbeam::look_up_branches, hornbeam::evaluate_oblique_split};
}
template ConditionKernels ConditionKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
