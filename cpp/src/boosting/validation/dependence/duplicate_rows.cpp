#include "boosting/validation/dependence/duplicate_rows.hpp"

#include <algorithm>
#include <numeric>

#include "boosting/validation/dependence/row_keys.hpp"

namespace hornbeam {
namespace {

/// Returns whether enough rows are equal in the few most informative columns. This test rules out
/// duplicates in most tables without reading every column.
bool may_have_duplicates(const Examples& examples, const FeatureSample& sample,
                         Executor& executor) {
  std::vector<const SampledFeature*> features;
  for (const SampledFeature& feature : sample.features) features.push_back(&feature);
  std::stable_sort(features.begin(), features.end(), [](auto* a, auto* b) {
    return a->collision_probability < b->collision_probability;
  });
  std::vector<std::uint32_t> columns;
  double information = 0;
  for (const SampledFeature* feature : features) {
    columns.push_back(feature->column);
    information += feature->compute_information();
    if (information > 2 * compute_identifying_information(examples.size()))
      return pair_equal_keys(hash_rows(examples, columns, executor), examples.size()).size() >=
             kMinLinkCount;
  }
  return true;
}

/// Detects copies in a table whose rows also repeat by chance. If rows were copied, then the
/// targets of the rarest feature combinations always agree, while those of common combinations do
/// not.
std::vector<RowPair> pair_copies_among_chance_repeats(const std::vector<std::uint64_t>& hashes,
                                                      const TargetAgreement& agreement) {
  constexpr double kMinOverallDisagreement = 0.15, kMaxRelativeDisagreement = 0.25;
  constexpr double kMinEffectivePairCount = 15;
  const std::vector<RowPair> all_pairs = pair_equal_keys(hashes, hashes.size());
  const double disagreement = 1 - agreement.compute_equality(all_pairs);
  if (all_pairs.empty() || disagreement < kMinOverallDisagreement) return {};
  for (std::size_t max_size = 2; max_size <= kMaxSmallEntitySize; max_size += max_size / 2) {
    const std::vector<RowPair> pairs = pair_equal_keys(hashes, max_size);
    if (agreement.compute_effective_count(pairs.size()) < kMinEffectivePairCount) continue;
    if (1 - agreement.compute_equality(pairs) > kMaxRelativeDisagreement * disagreement) break;
    return pair_equal_keys(hashes, kMaxEntitySize);
  }
  return {};
}

}  // namespace

std::vector<RowPair> find_duplicate_rows(const Examples& examples, const FeatureSample& sample,
                                         const TargetAgreement& agreement, Executor& executor) {
  if (!may_have_duplicates(examples, sample, executor)) return {};
  std::vector<std::uint32_t> columns(examples.table.features.n_columns());
  std::iota(columns.begin(), columns.end(), 0);
  const std::vector<std::uint64_t> hashes = hash_rows(examples, columns, executor);
  FeatureIndices all_features(sample.features.size());
  std::iota(all_features.begin(), all_features.end(), 0);
  // If most columns were not sampled, the information cannot be estimated and is assumed to
  // suffice.
  const bool can_identify_rows = sample.column_fraction <= 0.25 ||
                                 sum_information(sample, all_features) / sample.column_fraction >=
                                     compute_identifying_information(examples.size());
  std::vector<RowPair> pairs;
  if (can_identify_rows)
    pairs = pair_copies(hashes, has_numeric_fingerprint(sample, all_features, examples.size()),
                        agreement);
  return pairs.empty() ? pair_copies_among_chance_repeats(hashes, agreement) : pairs;
}

}  // namespace hornbeam
