// Maps features and splits to the input columns that they are computed from, so that explanations
// are reported by column even if a split reads derived features, encoded features or a projection.
#pragma once

#include <vector>

#include "hornbeam/model.hpp"
#include "model/calendar.hpp"
#include "model/conditions.hpp"

namespace hornbeam {

/// The part of a split's input that is attributed to one column. A feature of a column pair yields
/// two, each with half the weight.
struct ColumnTerm {
  std::uint32_t column;
  ProjectionTerm term;
  FeatureMoments moments;  ///< The moments of `term.feature`, or NaN if they are unknown.
  double fraction = 1;     ///< The column's part of the original term.
};

/// The one or two columns that a feature is computed from. A column is its own source.
struct FeatureSource {
  std::uint32_t first_column, second_column;      ///< They are equal unless the source is a pair.
  const CategoricalEncoding* encoding = nullptr;  ///< Null unless the feature is encoded.
  const EncodedFeature* encoded_feature = nullptr;

  /// Returns whether the feature is a time difference, or an encoded feature of two columns.
  bool is_pair() const { return first_column != second_column; }

  /// Computes the feature of a pair from two categories or two timestamps. The result is NaN if a
  /// timestamp is missing.
  float compute_pair_value(double first, double second) const {
    if (!encoding) return compute_time_difference(first, second);
    return encoded_feature->values[find_pair_entry(*encoding, static_cast<std::uint32_t>(first),
                                                   static_cast<std::uint32_t>(second))];
  }
};

class FeatureSources {
 public:
  /// `schema` must outlive this object and the sources that it returns.
  explicit FeatureSources(const Schema& schema);

  FeatureSource get_source(std::uint32_t feature) const {
    if (feature < schema_.n_columns) return {feature, feature};
    return sources_[feature - schema_.n_columns];
  }

  void append_column_terms(const ProjectionTerm& term, std::vector<ColumnTerm>& out) const;

 private:
  FeatureMoments get_moments(std::uint32_t feature) const;

  const Schema& schema_;
  std::vector<FeatureSource> sources_;  ///< One per feature after the columns.
  std::uint32_t first_encoded_feature_;
  std::vector<FeatureMoments> encoded_moments_;  ///< One per encoded feature.
};

}  // namespace hornbeam
