// The part of Model::validate that checks the calendar and text features.
#include <cmath>

#include "data/columns/read_column.hpp"
#include "hornbeam/training.hpp"
#include "model/error_context.hpp"
#include "model/validation_checks.hpp"

namespace hornbeam {
namespace {

template <class Real>
void validate_magnitudes(const std::vector<Real>& values, double limit, const char* field) {
  for (const Real& value : values)
    require(std::abs(value) <= limit, field, " must be within ", limit, " of 0; got ", value);
}

void validate_calendar_feature(const CalendarFeature& feature, const Schema& schema) {
  validate_enum(feature.field, CalendarField::kDifference, "field");
  const bool is_difference = feature.field == CalendarField::kDifference;
  validate_size(feature.columns.size(), is_difference ? 2 : 1, "columns");
  for (const std::uint32_t column : feature.columns) {
    validate_index(column, schema.n_columns, "column");
    require(is_timestamp(schema.kind(column)), "column ", column, " does not hold timestamps");
    require(!is_difference || !schema.vocabularies.count(column), "column ", column,
            " is categorical, but a difference reads it as a number");
  }
  require(!is_difference || feature.columns[0] != feature.columns[1],
          "a difference needs two distinct columns; got column ", feature.columns[0], " twice");
}

void validate_text_encoding(const TextEncoding& encoding, const Schema& schema) {
  // With these limits, the sum over the n-grams of a text cannot overflow a float.
  constexpr double kMaxWeight = 1e20, kMinIdf = 1e-6;
  validate_index(encoding.column, schema.n_columns, "column");
  require(schema.kind(encoding.column) == ColumnKind::kText, "column ", encoding.column,
          " does not hold text");
  require(encoding.n_scores > 0 && encoding.n_scores <= TextEncoding::kMaxScores,
          "n_scores must be from 1 to ", TextEncoding::kMaxScores, "; got ", encoding.n_scores);
  for (const std::string& token : encoding.tokens)
    require(is_utf8(token), "tokens must be valid UTF-8");
  for (const NgramModel* ngrams : {&encoding.words, &encoding.characters}) {
    validate_sorted_list(ngrams->keys, "keys");
    validate_size(ngrams->idfs.size(), ngrams->keys.size(), "idfs");
    validate_size(ngrams->weights.size(), ngrams->keys.size() * encoding.n_scores, "weights");
    validate_magnitudes(ngrams->weights, kMaxWeight, "weights");
    for (const float& idf : ngrams->idfs) {
      require(idf >= kMinIdf && idf <= kMaxWeight, "idfs must be from ", kMinIdf, " to ",
              kMaxWeight, "; got ", idf);
    }
  }
}

}  // namespace

void validate_time_zone(const TimeZone& zone) {
  validate_sorted_list(zone.transitions, "the transitions of a time zone");
  validate_magnitudes(zone.transitions, 1e15, "the transitions of a time zone");
  validate_size(zone.offsets.size(), zone.transitions.size() + 1, "the offsets of a time zone");
  validate_magnitudes(zone.offsets, 86'400, "the offsets of a time zone");
}

void validate_derived_features(const Schema& schema) {
  const DerivedFeatures& derived = schema.derived;
  for_each_with_location(derived.calendar, "calendar feature", [&](const auto& item, std::size_t) {
    validate_calendar_feature(item, schema);
  });
  for (const auto& [column, zone] : derived.time_zones) {
    require(column < schema.n_columns && schema.kind(column) == ColumnKind::kInstant, "column ",
            column, " has a time zone, but does not hold times with a zone");
    validate_time_zone(zone);
  }
  for_each_with_location(derived.texts, "text encoding", [&](const auto& item, std::size_t) {
    validate_text_encoding(item, schema);
  });
  require(schema.n_unencoded_features() <= kMaxColumns, "there are ", schema.n_unencoded_features(),
          " columns and derived features; the limit is ", kMaxColumns);
}

}  // namespace hornbeam
