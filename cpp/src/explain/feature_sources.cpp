#include "explain/feature_sources.hpp"

#include "model/feature_moments.hpp"

namespace hornbeam {

FeatureSources::FeatureSources(const Schema& schema)
    : schema_(schema),
      first_encoded_feature_(static_cast<std::uint32_t>(schema.n_unencoded_features())) {
  for (const std::vector<std::uint32_t>& columns : schema.derived.list_source_columns())
    sources_.push_back({columns.front(), columns.back()});
  for (const CategoricalEncoding& encoding : schema.encodings) {
    for (const EncodedFeature& feature : encoding.encoded_features) {
      sources_.push_back({encoding.columns.front(), encoding.columns.back(), &encoding, &feature});
      encoded_moments_.push_back(
          compute_feature_moments(feature.values, [](std::size_t) { return 1.0; }));
    }
  }
}

FeatureMoments FeatureSources::get_moments(std::uint32_t feature) const {
  if (feature >= first_encoded_feature_) return encoded_moments_[feature - first_encoded_feature_];
  const auto entry = schema_.column_moments.find(feature);
  return entry != schema_.column_moments.end() ? entry->second : FeatureMoments{NAN, NAN};
}

void FeatureSources::append_column_terms(const ProjectionTerm& term,
                                         std::vector<ColumnTerm>& out) const {
  const FeatureSource source = get_source(term.feature);
  ColumnTerm column_term{source.first_column, term, get_moments(term.feature)};
  if (source.is_pair()) {
    column_term.fraction = 0.5;
    column_term.term.weight /= 2;
    out.push_back(column_term);
    column_term.column = source.second_column;
  }
  out.push_back(column_term);
}

}  // namespace hornbeam
