// A piecewise constant regression of residuals on the quantile bins of one variable. Its gain
// measures a possibly nonlinear effect of the variable.
#pragma once

#include <array>

#include "features/projection/standardized_sample.hpp"

namespace hornbeam {

struct BinnedFit {
  static constexpr std::size_t kBinCount = 16;

  double gain = 0;  ///< The reduction of the squared error, summed over the outputs.
  std::size_t occupied_bin_count = 0;
  std::vector<std::int32_t> bins;                    ///< By row.
  std::vector<std::array<double, kBinCount>> means;  ///< By output; shrunk toward 0.

  BinnedFit(const SampleValues& values, const std::vector<SampleValues>& residuals);

  void subtract_from(std::vector<SampleValues>& residuals) const;
};

}  // namespace hornbeam
