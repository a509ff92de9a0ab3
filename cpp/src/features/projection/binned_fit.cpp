#include "features/projection/binned_fit.hpp"

namespace hornbeam {

BinnedFit::BinnedFit(const SampleValues& values, const std::vector<SampleValues>& residuals)
    : bins(values.size()), means(residuals.size()) {
  SampleValues subsample;
  for (std::size_t i = 0; i < values.size(); i += 1 + values.size() / 128)
    subsample.push_back(values[i]);
  std::sort(subsample.begin(), subsample.end());
  for (std::size_t bin = 1; bin < kBinCount; ++bin) {
    const float edge = subsample[bin * subsample.size() / kBinCount];
    for (std::size_t i = 0; i < values.size(); ++i) bins[i] += values[i] > edge;
  }
  std::array<double, kBinCount> counts{};
  for (const std::int32_t bin : bins) ++counts[bin];
  for (const double count : counts) occupied_bin_count += count > 0;
  for (std::size_t k = 0; k < residuals.size(); ++k) {
    for (std::size_t i = 0; i < bins.size(); ++i) means[k][bins[i]] += residuals[k][i];
    for (std::size_t bin = 0; bin < kBinCount; ++bin) {
      gain += means[k][bin] * means[k][bin] / (counts[bin] + 1);
      means[k][bin] /= counts[bin] + 1;
    }
  }
}

void BinnedFit::subtract_from(std::vector<SampleValues>& residuals) const {
  for (std::size_t k = 0; k < residuals.size(); ++k) {
    for (std::size_t i = 0; i < bins.size(); ++i)
      residuals[k][i] -= static_cast<float>(means[k][bins[i]]);
  }
}

}  // namespace hornbeam
