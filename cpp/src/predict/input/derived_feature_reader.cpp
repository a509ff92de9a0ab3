#include "predict/input/derived_feature_reader.hpp"

#include <numeric>
#include <utility>

#include "data/columns/read_column.hpp"
#include "model/calendar.hpp"

namespace hornbeam {
namespace {

const NgramModel& get_ngram_model(const TextEncoding& encoding, NgramType type) {
  return type == NgramType::kWords ? encoding.words : encoding.characters;
}

/// `rows` has at most `ColumnReader::kMaxBlockRows` elements.
void read_timestamps(const ColumnView& column, Range rows, double* out) {
  if (is_timestamp(column.kind)) return read_column(column, nullptr, rows, out);
  std::fill_n(out, rows.size(), NAN);
}

}  // namespace

NgramIndex::NgramIndex(const std::vector<std::uint32_t>& keys) : keys_(keys) {
  std::size_t bucket_count = 1;
  for (; bucket_count < keys.size(); bucket_count *= 2) --shift_;
  offsets_.resize(bucket_count + 1);
  for (const std::uint64_t key : keys) ++offsets_[(key >> shift_) + 1];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
}

void NgramIndex::find_keys(const std::uint64_t* queries, std::size_t count,
                           std::uint32_t* ids) const {
  // The first pass has no branches, so its cache misses overlap.
  for (std::size_t i = 0; i < count; ++i)
    __builtin_prefetch(keys_.data() + offsets_[queries[i] >> shift_]);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t* bucket = &offsets_[queries[i] >> shift_];
    const std::uint32_t* end = keys_.data() + bucket[1];
    const std::uint32_t* match = std::lower_bound(keys_.data() + bucket[0], end, queries[i]);
    const bool is_known = match != end && *match == queries[i];
    ids[i] = is_known ? static_cast<std::uint32_t>(match - keys_.data()) + 1 : 0;
  }
}

TextFeatureReader::TextFeatureReader(const TextEncoding& encoding)
    : encoding_(encoding),
      indices_{NgramIndex(encoding.words.keys), NgramIndex(encoding.characters.keys)} {
  TokenizedText text;
  for (const std::string& token : encoding.tokens) {
    text.tokenize(token);
    const std::uint64_t key = compute_ngram_key(text.characters().substr(1, text.n_characters()));
    indices_[0].find_keys(&key, 1, &token_ids_.emplace_back());
  }
}

void TextFeatureReader::add_scores(NgramType type, const float* weights,
                                   TextBuffers& buffers) const {
  const NgramModel& model = get_ngram_model(encoding_, type);
  const std::size_t n_scores = encoding_.n_scores;
  buffers.text.compute_keys(type, buffers.keys);
  std::vector<std::uint32_t>& ids = buffers.ids;
  ids.resize(buffers.keys.size());
  indices_[static_cast<std::size_t>(type)].find_keys(buffers.keys.data(), ids.size(), ids.data());
  if (buffers.is_present.size() <= model.keys.size())
    buffers.is_present.resize(model.keys.size() + 1);

  // Keep the first occurrence of each known n-gram, without a branch. Unknown ones have id 0.
  std::uint8_t* is_present = buffers.is_present.data();
  is_present[0] = 1;
  std::size_t distinct_count = 0;
  for (const std::uint32_t id : ids) {
    __builtin_prefetch(weights + id * n_scores);
    ids[distinct_count] = id;
    distinct_count += !std::exchange(is_present[id], 1);
  }
  is_present[0] = 0;
  for (std::size_t i = 0; type == NgramType::kWords && i < token_ids_.size(); ++i)
    buffers.values[n_scores + TextEncoding::kLengthCount + i] = is_present[token_ids_[i]];

  double squared_norm = 0;
  for (std::size_t i = 0; i < distinct_count; ++i) {
    is_present[ids[i]] = 0;
    const double idf = model.idfs[ids[i] - 1];
    squared_norm += idf * idf;
  }
  for (std::size_t k = 0; squared_norm > 0 && k < n_scores; ++k) {
    double sum = 0;
    for (std::size_t i = 0; i < distinct_count; ++i) sum += weights[(ids[i] - 1) * n_scores + k];
    buffers.values[k] += static_cast<float>(sum / std::sqrt(squared_norm));
  }
}

void TextFeatureReader::compute_features(TextWeights weights, TextBuffers& buffers) const {
  buffers.values.assign(encoding_.n_features(), 0);
  add_scores(NgramType::kWords, weights.words, buffers);
  add_scores(NgramType::kCharacters, weights.characters, buffers);
  buffers.values[encoding_.n_scores] = static_cast<float>(buffers.text.n_characters());
  buffers.values[encoding_.n_scores + 1] = static_cast<float>(buffers.text.n_tokens());
}

DerivedFeatureReader::DerivedFeatureReader(const DerivedFeatures& derived)
    : derived_(derived), text_readers_(derived.texts.begin(), derived.texts.end()) {}

void DerivedFeatureReader::compute_calendar_feature(const CalendarFeature& feature,
                                                    const TableView& table, Range rows,
                                                    float* output) const {
  constexpr std::size_t kBlockSize = ColumnReader::kMaxBlockRows;
  const auto zone = derived_.time_zones.find(feature.columns[0]);
  double times[kBlockSize], second_times[kBlockSize];
  for (std::size_t begin = rows.begin; begin < rows.end; begin += kBlockSize) {
    const Range block{begin, std::min(rows.end, begin + kBlockSize)};
    read_timestamps(table.column(feature.columns[0]), block, times);
    if (feature.field == CalendarField::kDifference) {
      read_timestamps(table.column(feature.columns[1]), block, second_times);
      output = std::transform(times, times + block.size(), second_times, output,
                              compute_time_difference);
      continue;
    }
    for (std::size_t i = 0; i < block.size(); ++i) {
      const bool has_zone = zone != derived_.time_zones.end();
      *output++ = compute_calendar_field(
          feature.field, has_zone ? convert_to_local_time(zone->second, times[i]) : times[i]);
    }
  }
}

void DerivedFeatureReader::compute_features(const TableView& table, Range rows,
                                            float* const* outputs, TextBuffers& buffers,
                                            const SelectWeights& select_weights) const {
  for (const CalendarFeature& feature : derived_.calendar) {
    if (float* output = *outputs++) compute_calendar_feature(feature, table, rows, output);
  }
  for (std::size_t index = 0; index < derived_.texts.size(); ++index) {
    const TextEncoding& encoding = derived_.texts[index];
    float* const* text_outputs = std::exchange(outputs, outputs + encoding.n_features());
    if (std::all_of(text_outputs, outputs, std::logical_not())) continue;
    const ColumnView column = table.column(encoding.column);
    TextWeights weights{encoding.words.weights.data(), encoding.characters.weights.data()};
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      std::string_view text;
      if (column.kind == ColumnKind::kText) read_text(column, {nullptr, row, 1}, &text);
      buffers.text.tokenize(text);
      // A CSV file cannot tell an empty text from a missing one, so both are missing.
      if (buffers.text.n_tokens() == 0) {
        buffers.values.assign(encoding.n_features(), NAN);
      } else {
        if (select_weights) weights = select_weights(index, row, buffers.text);
        text_readers_[index].compute_features(weights, buffers);
      }
      for (std::size_t i = 0; i < buffers.values.size(); ++i) {
        if (text_outputs[i]) text_outputs[i][row - rows.begin] = buffers.values[i];
      }
    }
  }
}

}  // namespace hornbeam
