#include "boosting/validation/dependence/row_keys.hpp"

#include <algorithm>
#include <cmath>

#include "data/sparse/sparse_rows.hpp"
#include "util/portable_math.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

/// Zeros hash to 0, so that a sparse matrix gives the same row hashes as its dense form.
std::uint64_t hash_value(RandomKey column_key, double value) {
  if (value == 0) return 0;
  return column_key[std::isnan(value) ? 0 : bit_cast<std::uint64_t>(value)].bits();
}

}  // namespace

std::vector<std::uint64_t> hash_rows(const Examples& examples,
                                     const std::vector<std::uint32_t>& columns,
                                     Executor& executor) {
  constexpr std::size_t kBlockSize = 1024;
  const TableView& table = examples.table.features;
  const bool should_read_sparse_rows = table.sparse() && columns.size() == table.n_columns();
  std::vector<std::uint64_t> hashes(examples.size());
  parallel_for_blocks(executor, hashes.size(), kBlockSize, [&](Range block, std::size_t worker) {
    if (should_read_sparse_rows) {
      for (std::size_t i = block.begin; i < block.end; ++i) {
        for_each_nonzero(*table.sparse(), examples.rows[i], columns.size(),
                         [&](auto column, double value, auto) {
                           hashes[i] += hash_value(RandomKey(column), value);
                         });
      }
      return;
    }
    for (const std::uint32_t column : columns) {
      if (column % 256 == 255) executor.check_cancelled(worker);
      const RandomKey column_key(column);
      const std::vector<double> values = read_comparable_values(
          table.column(column), {examples.rows.indices(), block.begin, block.size()});
      for (std::size_t i = 0; i < values.size(); ++i)
        hashes[block.begin + i] += hash_value(column_key, values[i]);
    }
  });
  return hashes;
}

double compute_identifying_information(std::size_t row_count) {
  return portable_log(5 * static_cast<double>(row_count));
}

double sum_information(const FeatureSample& sample, const FeatureIndices& features) {
  double information = 0;
  for (const std::size_t i : features) information += sample.features[i].compute_information();
  return information;
}

bool has_numeric_fingerprint(const FeatureSample& sample, const FeatureIndices& features,
                             std::size_t row_count) {
  std::size_t measurement_count = 0;
  double information = 0;
  for (const std::size_t i : features) {
    const SampledFeature& feature = sample.features[i];
    if (feature.is_categorical || feature.distinct_count <= 2) continue;
    measurement_count += feature.compute_information() >= kMinKeyInformation;
    information += std::min(feature.compute_information(), kMinKeyInformation);
  }
  return measurement_count >= 2 || information >= compute_identifying_information(row_count);
}

std::vector<RowPair> pair_copies(const std::vector<std::uint64_t>& hashes, bool is_numeric_key,
                                 const TargetAgreement& agreement) {
  constexpr std::size_t kMinGroupCount = 15;
  const std::size_t max_size = hashes.size() / kMinGroupCount;
  std::vector<RowPair> pairs =
      pair_equal_keys(hashes, is_numeric_key ? max_size : std::min(max_size, kMaxEntitySize / 2));
  if (agreement.compute_equality(pairs) < kMinEquality) pairs.clear();
  return pairs;
}

}  // namespace hornbeam
