#include "boosting/validation/dependence/repeated_entities.hpp"

#include <algorithm>
#include <cmath>

#include "boosting/validation/dependence/row_keys.hpp"
#include "util/portable_math.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

constexpr double kMinEntityCorrelation = 0.2;
/// With fewer entities than this, the rows at prediction time usually belong to the same entities.
constexpr std::size_t kMinEntityCount = 100;
constexpr std::size_t kMinPairCount = 10;

/// Returns pairs of rows that are equal in the features of `key`, as indices into `sample`.
std::vector<RowPair> pair_sampled_rows(const FeatureSample& sample, const FeatureIndices& key,
                                       std::size_t max_group_size) {
  std::vector<std::uint64_t> hashes(sample.size());
  for (const std::size_t i : key) {
    const std::uint32_t* codes = sample.features[i].codes.data();
    for (std::size_t row = 0; row < hashes.size(); ++row)
      hashes[row] = RandomKey(hashes[row] + codes[row]).bits();
  }
  return pair_equal_keys(hashes, max_group_size);
}

/// Returns whether `sample` is consistent with a target correlation of `min_correlation` between
/// rows with equal keys. For most keys, this test avoids hashing the full table.
bool may_be_correlated(const FeatureSample& sample, const FeatureIndices& key,
                       const TargetAgreement& agreement, double min_correlation) {
  std::vector<RowPair> pairs = pair_sampled_rows(sample, key, sample.size() / 10);
  for (RowPair& pair : pairs)
    pair = {sample.sample_indices[pair.first], sample.sample_indices[pair.second]};
  return pairs.size() >= kMinPairCount &&
         agreement.compute_correlation(pairs) + 2 * agreement.compute_standard_error(pairs) >=
             min_correlation;
}

/// Returns the features outside `key` that are usually equal in sampled rows with equal keys.
FeatureIndices find_determined_features(const FeatureSample& sample, const FeatureIndices& key) {
  constexpr std::size_t kMaxPairCount = 256;
  constexpr double kMinExcessAgreement = 0.7;
  const std::vector<RowPair> pairs = pair_sampled_rows(sample, key, sample.size() / 10);
  const std::size_t pair_count = std::min(pairs.size(), kMaxPairCount);
  FeatureIndices determined;
  for (std::size_t i = 0; pair_count >= kMinPairCount && i < sample.features.size(); ++i) {
    if (std::binary_search(key.begin(), key.end(), i)) continue;
    const SampledFeature& feature = sample.features[i];
    double mismatch_count = 0;
    for (std::size_t j = 0; j < pair_count; ++j) {
      const auto [first, second] = pairs[j * pairs.size() / pair_count];
      mismatch_count += feature.codes[first] != feature.codes[second];
    }
    const double expected_count =
        static_cast<double>(pair_count) * (1 - feature.collision_probability);
    if (mismatch_count <= (1 - kMinExcessAgreement) * expected_count) determined.push_back(i);
  }
  return determined;
}

/// Returns candidate subsets of an entity's attributes: single high-cardinality features, and sets
/// with just enough information to distinguish `row_count` independent rows.
std::vector<FeatureIndices> propose_keys(const FeatureSample& sample, std::size_t row_count) {
  constexpr std::size_t kMaxSingleFeatureKeyCount = 16, kMultiFeatureKeyCount = 24;
  std::vector<FeatureIndices> keys;
  FeatureIndices repeated_features;
  for (std::size_t i = 0; i < sample.features.size(); ++i) {
    if (sample.features[i].distinct_count + kMinPairCount > sample.size()) continue;
    repeated_features.push_back(i);
    if (keys.size() < kMaxSingleFeatureKeyCount &&
        sum_information(sample, {i}) >= kMinKeyInformation)
      keys.push_back({i});
  }
  const double min_information = portable_log(static_cast<double>(row_count));
  for (std::size_t attempt = 0; attempt < kMultiFeatureKeyCount && repeated_features.size() > 2;
       ++attempt) {
    std::vector<std::uint32_t> order =
        make_random_permutation(repeated_features.size(), RandomKey(attempt));
    if (attempt % 2 == 0) {
      // Try adjacent columns, which is how a join stores the attributes of an entity.
      std::sort(order.begin(), order.end());
      std::rotate(order.begin(), order.begin() + attempt * order.size() / kMultiFeatureKeyCount,
                  order.end());
    }
    FeatureIndices key;
    while (key.size() + 1 < order.size() && sum_information(sample, key) < min_information)
      key.push_back(repeated_features[order[key.size()]]);
    std::sort(key.begin(), key.end());
    keys.push_back(std::move(key));
  }
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

FeatureIndices merge_sets(const FeatureIndices& first, const FeatureIndices& second) {
  FeatureIndices merged;
  std::set_union(first.begin(), first.end(), second.begin(), second.end(),
                 std::back_inserter(merged));
  return merged;
}

/// Returns all the attributes of the entity that `candidate` identifies, or none if it identifies
/// no entity. The features that `candidate` determines must in turn determine other features.
FeatureIndices expand_key(const FeatureSample& sample, FeatureIndices candidate) {
  constexpr double kMinDeterminedInformation = 2;
  FeatureIndices key = find_determined_features(sample, candidate);
  if (sum_information(sample, key) < kMinDeterminedInformation) return {};
  // Low-cardinality attributes identify an entity only jointly, so `key` may need part of
  // `candidate`.
  const double candidate_information = sum_information(sample, candidate);
  while (sum_information(sample, key) < candidate_information && candidate.size() > 2) {
    key = merge_sets(key, {candidate.back()});
    candidate.pop_back();
  }
  const FeatureIndices confirming_features = find_determined_features(sample, key);
  if (sum_information(sample, confirming_features) < kMinDeterminedInformation) return {};
  return merge_sets(key, confirming_features);
}

/// Returns whether the values are integers that fill most of a range of about `entity_count`
/// values.
bool is_integer_id(const SampledFeature& feature, std::size_t entity_count) {
  const auto is_integer = [](double value) {
    return std::abs(value) < 0x1p53 && value == std::floor(value);
  };
  if (feature.kind != ColumnKind::kNumber ||
      !std::all_of(feature.values.begin(), feature.values.end(), is_integer))
    return false;
  const auto [min, max] = std::minmax_element(feature.values.begin(), feature.values.end());
  return *max - *min < 2 * static_cast<double>(entity_count) &&
         feature.collision_probability * static_cast<double>(entity_count) < 3;
}

/// Returns the column with the most distinct values among the features of `key` that could be ids.
std::optional<std::uint32_t> find_id_column(const FeatureSample& sample, const FeatureIndices& key,
                                            std::size_t entity_count) {
  std::size_t max_distinct_count = 0;
  for (const std::size_t i : key)
    max_distinct_count = std::max(max_distinct_count, sample.features[i].distinct_count);
  const SampledFeature* best = nullptr;
  for (const std::size_t i : key) {
    const SampledFeature& feature = sample.features[i];
    const bool is_id = feature.is_categorical ? is_high_cardinality_category(feature)
                                              : feature.distinct_count == max_distinct_count &&
                                                    is_integer_id(feature, entity_count);
    if (is_id && (!best || feature.distinct_count > best->distinct_count)) best = &feature;
  }
  return best ? std::optional(best->column) : std::nullopt;
}

RepeatedEntities pair_entity_rows(const Examples& examples, const FeatureSample& sample,
                                  const FeatureIndices& key, const TargetAgreement& agreement,
                                  Executor& executor) {
  const bool is_numeric_key = has_numeric_fingerprint(sample, key, examples.size());
  if (!may_be_correlated(sample, key, agreement,
                         is_numeric_key ? kMinEntityCorrelation : kMinEquality))
    return {};
  RepeatedEntities entities;
  for (const std::size_t feature : key) entities.columns.push_back(sample.features[feature].column);
  const std::vector<std::uint64_t> hashes = hash_rows(examples, entities.columns, executor);
  const std::size_t repeat_count = pair_equal_keys(hashes, hashes.size()).size();
  const std::size_t entity_count = hashes.size() - repeat_count;
  entities.id_column = find_id_column(sample, key, entity_count);
  entities.pairs = pair_copies(hashes, is_numeric_key, agreement);
  entities.has_equal_targets = !entities.pairs.empty();
  if (entities.has_equal_targets || !is_numeric_key || entity_count < kMinEntityCount)
    return entities;

  // If most rows belong to larger groups, then the small groups are only rare categories.
  const auto covers_most_repeats = [&](const std::vector<RowPair>& pairs) {
    return 4 * pairs.size() >= 3 * repeat_count;
  };
  entities.has_small_groups = covers_most_repeats(pair_equal_keys(hashes, kMaxSmallEntitySize));
  entities.pairs = pair_equal_keys(hashes, kMaxEntitySize);
  const double min_correlation =
      std::max(kMinEntityCorrelation, 3 * agreement.compute_standard_error(entities.pairs));
  if (!covers_most_repeats(entities.pairs) ||
      agreement.compute_correlation(entities.pairs) < min_correlation)
    return {};
  return entities;
}

}  // namespace

RepeatedEntities find_repeated_entities(const Examples& examples, const FeatureSample& sample,
                                        const TargetAgreement& agreement, Executor& executor) {
  constexpr std::size_t kMaxTestedKeys = 3;
  std::vector<FeatureIndices> keys = propose_keys(sample, examples.size());
  parallel_for(executor, keys.size(),
               [&](std::size_t i, std::size_t) { keys[i] = expand_key(sample, keys[i]); });
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  std::stable_sort(keys.begin(), keys.end(), [&](const FeatureIndices& a, const FeatureIndices& b) {
    return sum_information(sample, a) > sum_information(sample, b);
  });
  // Low-cardinality features can determine one another and the target without describing an entity.
  const auto is_low_information = [&](const FeatureIndices& key) {
    return !has_numeric_fingerprint(sample, key, examples.size()) &&
           sum_information(sample, key) < compute_identifying_information(examples.size());
  };
  keys.erase(std::remove_if(keys.begin(), keys.end(), is_low_information), keys.end());
  keys.resize(std::min(keys.size(), kMaxTestedKeys));
  for (std::size_t i = 0; i < sample.features.size(); ++i) {
    if (is_high_cardinality_category(sample.features[i])) keys.push_back({i});
  }
  RepeatedEntities best;
  for (const FeatureIndices& key : keys) {
    RepeatedEntities entities = pair_entity_rows(examples, sample, key, agreement, executor);
    if (entities.pairs.size() > best.pairs.size()) best = std::move(entities);
  }
  return best;
}

}  // namespace hornbeam
