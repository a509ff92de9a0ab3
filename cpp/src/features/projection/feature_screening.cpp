#include "features/projection/feature_screening.hpp"

#include <algorithm>
#include <utility>

#include "features/projection/signal_tests.hpp"

namespace hornbeam {
namespace {

/// With `oblique=True`, signal is not tested on fewer rows, where the tests have too little power,
/// nor on more features, since the time is quadratic in their count.
constexpr std::size_t kMinScreenedRows = 200, kMaxScreenedFeatures = 128;

/// Returns the numeric targets, or an indicator of each class.
std::vector<SampleValues> sample_targets(const Examples& examples,
                                         const std::vector<std::size_t>& class_counts,
                                         const std::vector<std::uint32_t>& rows) {
  std::vector<SampleValues> targets;
  for (std::size_t target_index = 0; target_index < examples.n_targets(); ++target_index) {
    const std::vector<double> values =
        read_sample(examples.table.targets.column(target_index), rows);
    if (class_counts.empty()) append_standardized_target(values, targets);
    // The indicators of two classes are equivalent.
    const std::size_t class_count = class_counts.empty() ? 0 : class_counts[target_index];
    for (std::size_t label = class_count == 2; label < class_count; ++label) {
      std::vector<double> indicators;
      for (const double value : values) indicators.push_back(value == static_cast<double>(label));
      append_standardized_target(indicators, targets);
      if (targets.size() > kMaxSampleTargets) break;
    }
    // A feature could matter only to an output that is not sampled, so no feature is tested.
    if (targets.size() > kMaxSampleTargets) return {};
  }
  return targets;
}

void exclude_uninformative_features(const Examples& examples,
                                    const std::vector<std::size_t>& class_counts,
                                    std::vector<std::optional<ClipBounds>>& bounds,
                                    Executor& executor) {
  std::vector<std::uint32_t> features;
  for (std::uint32_t feature = 0; feature < bounds.size(); ++feature) {
    if (bounds[feature]) features.push_back(feature);
  }
  // With offsets, the trees do not predict the targets themselves.
  if (examples.size() < kMinScreenedRows || features.size() > kMaxScreenedFeatures ||
      examples.table.offsets)
    return;
  const std::vector<std::uint32_t> rows = select_sample_rows(examples.rows);
  std::vector<SampleValues> targets = sample_targets(examples, class_counts, rows);
  if (targets.empty()) return;
  std::vector<StandardizedColumn> columns;
  for (const std::uint32_t feature : features) {
    columns.push_back(
        standardize_feature(feature, read_sample(examples.table.features.column(feature), rows)));
  }
  const std::vector<bool> is_informative =
      find_informative_columns(columns, std::move(targets), executor);
  // If no test finds any signal, it may be in interactions of a higher order.
  if (std::count(is_informative.begin(), is_informative.end(), true) == 0) return;
  for (std::size_t i = 0; i < features.size(); ++i) {
    if (!is_informative[i]) bounds[features[i]].reset();
  }
}

}  // namespace

std::vector<std::optional<ClipBounds>> find_projection_bounds(
    const BinnedTable& table, const Examples& examples,
    const std::vector<std::size_t>& class_counts, Executor& executor) {
  std::vector<std::optional<ClipBounds>> bounds(table.n_columns());
  const auto set_bounds = [&](std::uint32_t feature, const std::vector<double>& values) {
    const ClipBounds range = find_finite_range(values);
    if (exceeds_rounding_error(range)) bounds[feature] = range;
  };
  parallel_for(executor, table.splittable_columns().size(), [&](std::size_t i, std::size_t) {
    const std::uint32_t feature = table.splittable_columns()[i];
    if (table.is_categorical(feature)) return;
    std::vector<double> values(examples.size());
    read_column(examples.table.features.column(feature), examples.rows.indices(),
                {0, values.size()}, values.data());
    set_bounds(feature, values);
  });
  const SparseColumns& sparse = table.sparse();
  parallel_for(executor, sparse.size(), [&](std::size_t i, std::size_t) {
    std::vector<double> values{0};
    for (std::size_t entry = sparse[i].first_negative; entry < sparse[i].end; ++entry)
      values.push_back(table.read_value(sparse[i].column, sparse.sample_index(entry)));
    set_bounds(sparse[i].column, values);
  });
  exclude_uninformative_features(examples, class_counts, bounds, executor);
  return bounds;
}

}  // namespace hornbeam
