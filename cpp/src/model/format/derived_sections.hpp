// Writes and reads the sections that hold the derived features: calendar features with their time
// zones (TIME), and text encodings (TEXT). docs/reference/model-file-format.md specifies their
// layout.
#pragma once

#include "hornbeam/model.hpp"
#include "util/byte_stream.hpp"

namespace hornbeam {

inline void write_calendar_features(const Model& model, ByteWriter& out) {
  const DerivedFeatures& derived = model.schema.derived;
  out.write_count(derived.calendar.size());
  for (const CalendarFeature& feature : derived.calendar)
    out.write_fields(feature.field, feature.columns);
  out.write_count(derived.time_zones.size());
  for (const auto& [column, zone] : derived.time_zones)
    out.write_fields(column, zone.transitions, zone.offsets);
}

inline void read_calendar_features(ByteReader& in, Model& model) {
  DerivedFeatures& derived = model.schema.derived;
  derived.calendar.resize(in.read_count(9));
  for (CalendarFeature& feature : derived.calendar)
    feature = {in.read<CalendarField>(), in.read_list<std::uint32_t>()};
  for (std::size_t remaining = in.read_count(20); remaining > 0; --remaining) {
    const auto column = in.read<std::uint32_t>();
    TimeZone zone{in.read_list<double>(), in.read_list<double>()};
    require(derived.time_zones.emplace(column, std::move(zone)).second, "column ", column,
            " has two time zones; expected at most one");
  }
}

inline void write_text_encodings(const Model& model, ByteWriter& out) {
  out.write_count(model.schema.derived.texts.size());
  for (const TextEncoding& encoding : model.schema.derived.texts) {
    out.write_fields(encoding.column, encoding.n_scores, encoding.tokens);
    for (const NgramModel* ngrams : {&encoding.words, &encoding.characters})
      out.write_fields(ngrams->keys, ngrams->idfs, ngrams->weights);
  }
}

inline void read_text_encodings(ByteReader& in, Model& model) {
  model.schema.derived.texts.resize(in.read_count(36));
  for (TextEncoding& encoding : model.schema.derived.texts) {
    encoding.column = in.read<std::uint32_t>();
    encoding.n_scores = in.read<std::uint32_t>();
    encoding.tokens = in.read_list<std::string>();
    for (NgramModel* ngrams : {&encoding.words, &encoding.characters})
      *ngrams = {in.read_list<std::uint32_t>(), in.read_list<float>(), in.read_list<float>()};
  }
}

}  // namespace hornbeam
