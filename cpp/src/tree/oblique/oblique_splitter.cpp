#include "tree/oblique/oblique_splitter.hpp"

#include <algorithm>
#include <cmath>

namespace hornbeam {
namespace {

// These constants define the algorithm: changing any of them changes trained models.
constexpr std::size_t kMaxTerms = 8;
constexpr std::size_t kMaxCandidates = 8;
constexpr std::size_t kMaxSampledColumns = 1024;
/// A fit uses one of every `kRowsPerSample` rows of the node, within these limits.
constexpr std::size_t kMinSampleSize = 256, kMaxSampleSize = 4096, kRowsPerSample = 8;
/// Least squares only approximates a sharp boundary, so exact trees repeat the fit on the rows
/// nearest to it: first half of the node, then a quarter, and so on down to these limits.
constexpr std::size_t kMinRefitRows = 32, kMaxRefitDivisor = 16;
constexpr std::uint32_t kFineBins = 1 << 22;
constexpr std::uint32_t kCoarseBins = 256;

/// Extends the range between the first and last deciles of the bins by 1.5 times its width.
ClipBounds compute_inlier_range(const BinMapper& mapper) {
  const std::vector<double>& centers = mapper.centers();
  const std::size_t n_trimmed = centers.size() / 10;
  if (n_trimmed == 0) return {};
  const double low = centers[n_trimmed];
  const double high = centers[centers.size() - 1 - n_trimmed];
  const double margin = 1.5 * (high - low);
  return {low - margin, high + margin};
}

}  // namespace

void compute_projections(const Projection& projection, const BinnedTable& table,
                         const std::uint32_t* sample_indices, std::size_t n_rows, double* output) {
  constexpr std::size_t kBlockSize = 128;
  std::uint32_t index_buffer[kBlockSize];
  double values[kBlockSize];
  std::fill_n(output, n_rows, 0);
  for (std::size_t offset = 0; offset < n_rows; offset += kBlockSize) {
    const std::size_t size = std::min(kBlockSize, n_rows - offset);
    for (const ProjectionTerm term : projection) {
      table.read_values(term.feature, sample_indices + offset, size, index_buffer, values);
      for (std::size_t i = 0; i < size; ++i)
        output[offset + i] += term.weight * term.bounds.clip(values[i]);
    }
  }
}

ObliqueSplitter::ObliqueSplitter(const BinnedTable& table, std::vector<std::uint32_t> columns,
                                 const std::vector<std::optional<ClipBounds>>& bounds,
                                 std::size_t n_sampled_columns)
    : table_(table),
      bounds_(bounds),
      columns_(std::move(columns)),
      inlier_ranges_(table.n_columns()),
      n_sampled_columns_(std::min({n_sampled_columns, columns_.size(), kMaxSampledColumns})),
      column_sampler_(columns_.size()) {
  for (const std::uint32_t column : table.splittable_columns())
    inlier_ranges_[column] = compute_inlier_range(table.bin_mapper(column));
}

/// Draws one row from each of several equal ranges of the node's rows.
void ObliqueSplitter::sample_rows(std::size_t n_rows, RandomKey key) {
  const std::size_t sample_size =
      std::min(n_rows, std::clamp(n_rows / kRowsPerSample, kMinSampleSize, kMaxSampleSize));
  sampled_rows_.resize(sample_size);
  if (sample_size == n_rows) return std::iota(sampled_rows_.begin(), sampled_rows_.end(), 0);
  for (std::size_t i = 0; i < sample_size; ++i) {
    const Range stratum = get_subrange(n_rows, sample_size, i);
    sampled_rows_[i] =
        static_cast<std::uint32_t>(stratum.begin + key[i].draw_below(stratum.size()));
  }
}

void ObliqueSplitter::select_rows_near(double threshold, std::size_t n_rows,
                                       std::size_t n_selected) {
  sampled_rows_.resize(n_rows);
  std::iota(sampled_rows_.begin(), sampled_rows_.end(), 0);
  const auto make_sort_key = [&](std::uint32_t row) {
    const double distance = std::abs(projected_values_[row] - threshold);
    return std::pair(std::isnan(distance) ? HUGE_VAL : distance, row);
  };
  std::uint32_t* rows = sampled_rows_.data();
  std::nth_element(rows, rows + n_selected, rows + n_rows,
                   [&](auto a, auto b) { return make_sort_key(a) < make_sort_key(b); });
  sampled_rows_.resize(n_selected);
  std::sort(sampled_rows_.begin(), sampled_rows_.end());
}

/// Loads the sampled rows of the sampled columns into `regression_`, with outliers clipped.
void ObliqueSplitter::load_sample(NodeStatistics& node) {
  const std::size_t sample_size = sampled_rows_.size();
  sample_indices_.resize(sample_size);
  index_buffer_.resize(sample_size);
  sample_values_.resize(sample_size);
  for (std::size_t i = 0; i < sample_size; ++i) {
    sample_indices_[i] = node.sample_indices()[sampled_rows_[i]];
    sample_values_[i] = node.get_unquantized().weights[sampled_rows_[i]];
  }
  double* values = regression_.allocate_values(sample_size, sampled_columns_.size());
  for (const std::uint32_t column : sampled_columns_) {
    table_.read_values(column, sample_indices_.data(), sample_size, index_buffer_.data(), values);
    const ClipBounds range = inlier_ranges_[column];
    for (std::size_t i = 0; i < sample_size; ++i) values[i] = range.clip(values[i]);
    values += sample_size;
  }
  regression_.standardize_columns(sample_values_.data());
}

/// Returns the first and last projections of the regression. With several target sums, it is fitted
/// to a random linear combination of them.
std::vector<Projection> ObliqueSplitter::fit_projections(NodeStatistics& node, RandomKey key) {
  const RowContributions<double>& statistics = node.get_unquantized();
  const std::size_t n_values = statistics.n_rows * statistics.n_contributions;
  for (std::size_t i = 0; i < sampled_rows_.size(); ++i) {
    double combination = 0;
    for (std::size_t j = sampled_rows_[i]; j < n_values; j += statistics.n_rows) {
      const double coefficient =
          statistics.n_sums > 1 ? key[statistics.statistic_indices[j]].draw_uniform() - 0.5 : 1;
      combination += statistics.contributions[j] * coefficient;
    }
    sample_values_[i] = combination / statistics.weights[sampled_rows_[i]];
  }
  std::vector<Projection> projections = regression_.fit(sample_values_.data(), kMaxTerms);
  if (projections.size() > 2) projections.erase(projections.begin() + 1, projections.end() - 1);
  return projections;
}

/// Appends sums and differences of random pairs of standardized columns.
void ObliqueSplitter::add_random_projections(std::vector<Projection>& candidates,
                                             RandomKey key) const {
  const std::size_t n_columns = sampled_columns_.size();
  const std::size_t n_added =
      std::min(kMaxCandidates - candidates.size(), n_columns * (n_columns - 1));
  for (std::size_t i = 0; i < n_added; ++i) {
    const RandomKey pair_key = key[i / 2];
    const auto first = static_cast<std::uint32_t>(pair_key[0].draw_below(n_columns));
    const auto second =
        static_cast<std::uint32_t>((first + 1 + pair_key[1].draw_below(n_columns - 1)) % n_columns);
    const Projection terms{{first, regression_.inverse_std(first)},
                           {second, regression_.inverse_std(second) * (i % 2 ? -1 : 1)}};
    if (terms[0].weight != 0 && terms[1].weight != 0) candidates.push_back(terms);
  }
}

/// Maps `projected_values_` to bins of equal width. They span the range of a sample of the values,
/// intersected with the projection of the inlier ranges.
BinView ObliqueSplitter::bin_projection(const Projection& projection, std::size_t candidate_index,
                                        std::size_t n_rows, bool use_fine_bins) {
  const double* values = projected_values_.data();
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (std::size_t i = 0; i < n_rows; i += 1 + n_rows / kMinSampleSize) {
    if (!std::isfinite(values[i])) continue;
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  ClipBounds inliers{0, 0};
  for (const ProjectionTerm& term : projection) {
    const ClipBounds range = inlier_ranges_[term.feature];
    inliers.lower += term.weight * (term.weight > 0 ? range.lower : range.upper);
    inliers.upper += term.weight * (term.weight > 0 ? range.upper : range.lower);
  }
  if (inliers.lower < high && low < inliers.upper) {
    low = std::max(low, inliers.lower);
    high = std::min(high, inliers.upper);
  }
  const std::uint32_t n_bins = use_fine_bins ? kFineBins : kCoarseBins;
  const double last_bin = n_bins - 1;
  // Half of the fine bins are reserved for values outside the range.
  const double margin = use_fine_bins ? last_bin / 4 : 1.5;
  const double scale = high > low ? (last_bin + 1 - 2 * margin) / (high - low) : 0;
  const auto compute_bin = [=](double value) {
    const double position = (value - low) * scale + margin;
    const double bin = position >= 1 ? (position < last_bin ? position : last_bin)
                       : value > low ? last_bin
                                     : 1;
    return static_cast<std::int32_t>(value == value ? bin : kMissingBin);
  };
  std::uint32_t* bins = &bins_[candidate_index * n_rows];
  if (use_fine_bins) {
    for (std::size_t i = 0; i < n_rows; ++i) bins[i] = compute_bin(values[i]);
    return BinView::from_32_bit_bins(bins, n_bins);
  }
  auto* __restrict bytes = reinterpret_cast<std::uint8_t*>(bins);
  for (std::size_t i = 0; i < n_rows; ++i)
    bytes[i] = static_cast<std::uint8_t>(compute_bin(values[i]));
  return {bytes, 1, 0xff, n_bins};
}

/// Returns the best split on any of `candidates`, whose terms are indices into `sampled_columns_`.
Split ObliqueSplitter::evaluate_projections(std::vector<Projection> candidates,
                                            ThresholdFinder& finder, RandomKey key) {
  const std::uint32_t* sample_indices = finder.node().sample_indices();
  const std::size_t n_rows = finder.node().size();
  const bool use_fine_bins = finder.options().is_exact || n_rows <= kMaxSinglePrecisionRows;
  double* values = ensure_size(projected_values_, n_rows);
  ensure_size(bins_, n_rows * candidates.size());
  BinView views[kMaxCandidates];
  std::uint32_t view_indices[kMaxCandidates];
  for (std::uint32_t i = 0; i < candidates.size(); ++i) {
    for (ProjectionTerm& term : candidates[i]) {
      term.feature = sampled_columns_[term.feature];
      term.bounds = *bounds_[term.feature];
    }
    compute_projections(candidates[i], table_, sample_indices, n_rows, values);
    views[i] = bin_projection(candidates[i], i, n_rows, use_fine_bins);
    view_indices[i] = i;
  }
  const SplitCandidate best =
      finder.find_best_split({views, view_indices, candidates.size(), nullptr, key});
  if (!best) return {};

  Projection& projection = candidates[best.condition.column];
  compute_projections(projection, table_, sample_indices, n_rows, values);
  double max_left = -HUGE_VAL;
  double min_right = HUGE_VAL;
  for (std::size_t i = 0; i < n_rows; ++i) {
    const bool is_left = views[best.condition.column][i] <= best.condition.last_left_bin;
    max_left = std::max(max_left, is_left ? values[i] : -HUGE_VAL);
    min_right = std::min(min_right, is_left ? HUGE_VAL : values[i]);
  }
  const double threshold =
      best.first_right_bin ? compute_midpoint_edge(max_left, min_right) : HUGE_VAL;
  return {best.gain, 0, threshold, best.condition,
          std::make_shared<const SplitPayload>(std::move(projection))};
}

Split ObliqueSplitter::find_best_split(ThresholdFinder& finder, RandomKey key,
                                       const FeatureSet* allowed_features) {
  NodeStatistics& node = finder.node();
  const std::size_t n_rows = node.size();
  if (n_sampled_columns_ < 2 || n_rows < 3) return {};
  column_sampler_.reset(key[0]);
  const std::uint32_t* indices = column_sampler_.draw_columns(n_sampled_columns_);
  sampled_columns_.clear();
  for (std::size_t i = 0; i < n_sampled_columns_; ++i) {
    const std::uint32_t column = columns_[indices[i]];
    if (!allowed_features || (*allowed_features)[column]) sampled_columns_.push_back(column);
  }
  if (sampled_columns_.size() < 2) return {};
  sample_rows(n_rows, key[1]);
  load_sample(node);
  std::vector<Projection> candidates = fit_projections(node, key[2]);
  add_random_projections(candidates, key[3]);
  Split best = evaluate_projections(std::move(candidates), finder, key[4]);

  if (!best || !finder.options().is_exact) return best;
  const std::size_t min_refit_rows = std::max(kMinRefitRows, n_rows / kMaxRefitDivisor);
  for (std::size_t n_refit_rows = n_rows / 2; n_refit_rows >= min_refit_rows; n_refit_rows /= 2) {
    sampled_columns_.clear();
    for (const ProjectionTerm& term : *best.projection()) sampled_columns_.push_back(term.feature);
    select_rows_near(best.threshold, n_rows, n_refit_rows);
    load_sample(node);
    Split refined = evaluate_projections(fit_projections(node, key[2]), finder, key[4]);
    if (refined.gain <= best.gain) break;
    best = std::move(refined);
  }
  return best;
}

}  // namespace hornbeam
