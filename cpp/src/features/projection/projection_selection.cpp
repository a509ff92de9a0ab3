#include "features/projection/projection_selection.hpp"

#include <cmath>

#include "features/projection/binned_fit.hpp"
#include "features/projection/signal_tests.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxTerms = 64;
constexpr std::size_t kMaxLinearFits = 8;
constexpr std::size_t kMaxPairedColumns = 36;
constexpr std::size_t kMaxPairs = 16;
/// With fewer distinct values, a few thresholds on the column itself are sufficient.
constexpr std::size_t kMinDistinctValues = 5;
constexpr std::size_t kCoordinateDescentPasses = 200;

/// With fewer missing values than this, trees cannot learn where to send them, so they are imputed.
bool is_imputed(const StandardizedColumn& column) { return column.missing_fraction <= 0.005; }

ProjectionTerm make_term(const StandardizedColumn& column, double weight) {
  return {column.column, weight * column.inverse_std, is_imputed(column) ? column.mean : NAN,
          column.bounds};
}

bool has_many_values(const SampleValues& values) {
  SampleValues distinct;
  for (std::size_t i = 0; i < values.size() && distinct.size() < kMinDistinctValues; ++i) {
    if (std::find(distinct.begin(), distinct.end(), values[i]) == distinct.end())
      distinct.push_back(values[i]);
  }
  return distinct.size() == kMinDistinctValues;
}

/// The limits on `inverse_std` keep the weights finite.
bool is_candidate(const StandardizedColumn& column) {
  return column.missing_fraction <= 0.05 && column.inverse_std > 1e-100 &&
         column.inverse_std < 1e100 && exceeds_rounding_error(column.bounds) &&
         has_many_values(column.values);
}

/// Returns the indices of up to `max_count` of the highest `gains`, in descending order of gain.
std::vector<std::size_t> find_top_indices(const std::vector<double>& gains, std::size_t max_count) {
  std::vector<std::size_t> indices = sort_indices(gains, std::greater<>());
  indices.resize(std::min(max_count, indices.size()));
  return indices;
}

/// Fits a ridge regression to each output by coordinate descent, on the imputed `candidates`.
std::vector<Projection> fit_linear_projections(const std::vector<StandardizedColumn>& candidates,
                                               const std::vector<SampleValues>& residuals,
                                               Executor& executor) {
  std::vector<const StandardizedColumn*> columns;
  std::vector<const SampleValues*> values;
  for (const StandardizedColumn& column : candidates) {
    if (!is_imputed(column)) continue;
    columns.push_back(&column);
    values.push_back(&column.values);
  }
  const std::size_t count = columns.size();
  if (count < 2) return {};
  const double ridge = 0.01 * static_cast<double>(residuals[0].size()) + static_cast<double>(count);
  const std::vector<double> gram = compute_gram_matrix(values, executor);
  std::vector<Projection> projections(std::min(residuals.size(), kMaxLinearFits));
  parallel_for(executor, projections.size(), [&](std::size_t k, std::size_t) {
    // `products` holds the dot product of each column with the error of the current `weights`.
    std::vector<double> products, weights(count);
    for (const SampleValues* column : values)
      products.push_back(compute_dot_product(*column, residuals[k]));
    for (std::size_t step = 0; step < kCoordinateDescentPasses * count; ++step) {
      const std::size_t i = step % count;
      const double change = (products[i] - ridge * weights[i]) / (gram[i * count + i] + ridge);
      weights[i] += change;
      for (std::size_t j = 0; j < count; ++j) products[j] -= change * gram[i * count + j];
    }
    for (std::size_t i = 0; i < count; ++i)
      projections[k].push_back(make_term(*columns[i], weights[i]));
  });
  return projections;
}

/// Returns the sums and differences of two `columns` with the highest gains.
std::vector<Projection> select_pair_projections(const std::vector<StandardizedColumn>& columns,
                                                std::vector<SampleValues> residuals,
                                                Executor& executor) {
  // Two passes of backfitting remove the effects of the single columns.
  for (std::size_t step = 0; step < 2 * columns.size(); ++step)
    BinnedFit(columns[step % columns.size()].values, residuals).subtract_from(residuals);
  struct Pair {
    std::size_t first, second;
    float sign;
  };
  std::vector<Pair> pairs;
  for (std::size_t i = 0; i < std::min(columns.size(), kMaxPairedColumns); ++i) {
    for (std::size_t j = 0; j < i; ++j) pairs.insert(pairs.end(), {{j, i, 1}, {j, i, -1}});
  }
  std::vector<double> gains(pairs.size());
  parallel_for(executor, pairs.size(), [&](std::size_t index, std::size_t) {
    const auto [first, second, sign] = pairs[index];
    SampleValues sum = columns[first].values;
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += sign * columns[second].values[i];
    gains[index] = BinnedFit(sum, residuals).gain;
  });

  // Without signal, the gain is chi-squared. A pair must exceed its mean by two standard
  // deviations.
  constexpr std::size_t kBins = BinnedFit::kBinCount;
  double total_variance = 0;
  for (const SampleValues& residual : residuals)
    total_variance +=
        compute_dot_product(residual, residual) / static_cast<double>(residual.size());
  const double min_gain = total_variance * kBins *
                          (1 + 2 * std::sqrt(2.0 / kBins / static_cast<double>(residuals.size())));
  std::vector<Projection> projections;
  for (const std::size_t index : find_top_indices(gains, kMaxPairs)) {
    const auto [first, second, sign] = pairs[index];
    if (gains[index] > min_gain)
      projections.push_back({make_term(columns[first], 1), make_term(columns[second], sign)});
  }
  return projections;
}

}  // namespace

std::vector<Projection> select_projections(const ProjectionSelectionTask& task,
                                           Executor& executor) {
  const std::vector<std::uint32_t> rows = select_sample_rows(task.rows);
  std::vector<SampleValues> residuals;
  for (std::size_t k = 0; k < std::min(task.residuals.n_columns(), kMaxSampleTargets); ++k)
    append_standardized_target(read_sample(task.residuals.column(k), rows), residuals);
  if (residuals.empty()) return {};

  std::vector<StandardizedColumn> sample(task.columns.size());
  std::vector<double> gains(sample.size(), -1);
  parallel_for(executor, sample.size(), [&](std::size_t i, std::size_t) {
    const std::uint32_t column = task.columns[i];
    sample[i] = standardize_feature(column, read_sample(task.features.column(column), rows));
    if (is_candidate(sample[i])) gains[i] = BinnedFit(sample[i].values, residuals).gain;
  });
  std::vector<StandardizedColumn> candidates, columns;
  for (const std::size_t index : find_top_indices(gains, kMaxTerms)) {
    if (gains[index] >= 0) candidates.push_back(std::move(sample[index]));
  }
  const std::vector<bool> is_informative =
      find_informative_columns(candidates, residuals, executor);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (is_informative[i]) columns.push_back(std::move(candidates[i]));
  }
  std::vector<Projection> projections = fit_linear_projections(columns, residuals, executor);
  if (task.mode != ProjectionMode::kLinearAndPairs) return projections;
  for (Projection& pair : select_pair_projections(columns, std::move(residuals), executor))
    projections.push_back(std::move(pair));
  return projections;
}

void convert_to_oblique_splits(const std::vector<Projection>& projections,
                               std::size_t first_feature, Tree& tree) {
  for (Node& node : tree.nodes) {
    if (node.type != NodeType::kThreshold || node.operand < first_feature) continue;
    tree.projections.push_back(projections[node.operand - first_feature]);
    node.type = NodeType::kOblique;
    node.operand = static_cast<std::uint32_t>(tree.projections.size() - 1);
  }
}

}  // namespace hornbeam
