// Compares rows by a key, which is a subset of the features. The information of a key is the
// negative log of the probability that two independent rows have equal values in it, in nats. The
// tests for duplicate rows and for repeated entities both use these functions.
#pragma once

#include "boosting/validation/dependence/feature_sample.hpp"
#include "boosting/validation/dependence/row_links.hpp"

namespace hornbeam {

/// Indices into `FeatureSample::features`, in ascending order.
using FeatureIndices = std::vector<std::size_t>;

/// The information of a feature with 20 equally frequent values.
constexpr double kMinKeyInformation = 3;
/// A key value with more rows than this is usually a category that also occurs at prediction time.
constexpr std::size_t kMaxEntitySize = 64;
constexpr std::size_t kMaxSmallEntitySize = 16;

/// Returns a hash of the values in `columns` for each example.
std::vector<std::uint64_t> hash_rows(const Examples& examples,
                                     const std::vector<std::uint32_t>& columns, Executor& executor);

/// Returns the information at which a fifth of `row_count` independent rows have a duplicate by
/// chance. A key with at least this much information is considered to identify a row.
double compute_identifying_information(std::size_t row_count);

/// Returns the information of a key, assuming that its `features` are independent.
double sum_information(const FeatureSample& sample, const FeatureIndices& features);

/// Returns whether the numeric `features` could identify an entity. That requires two features with
/// many distinct values, or enough coarser ones to distinguish `row_count` rows. Categorical and
/// binary features are ignored, because independent rows often have equal values in them.
bool has_numeric_fingerprint(const FeatureSample& sample, const FeatureIndices& features,
                             std::size_t row_count);

/// Returns pairs of rows with equal `hashes`, or no pairs unless their targets are nearly always
/// equal too. Larger groups of copies are accepted if `is_numeric_key` is true.
std::vector<RowPair> pair_copies(const std::vector<std::uint64_t>& hashes, bool is_numeric_key,
                                 const TargetAgreement& agreement);

}  // namespace hornbeam
