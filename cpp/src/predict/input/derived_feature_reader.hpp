// Computes a model's calendar and text features from the columns of an input table.
#pragma once

#include <vector>

#include "hornbeam/model.hpp"
#include "model/text/tokenizer.hpp"

namespace hornbeam {

/// The memory that one thread reuses for each text.
struct TextBuffers {
  TokenizedText text;
  std::vector<std::uint64_t> keys;
  std::vector<std::uint32_t> ids;
  std::vector<std::uint8_t> is_present;  ///< By n-gram id. All are 0 between texts.
  std::vector<float> values;
};

/// Weights with the layout of `NgramModel::weights`, for each of the two models of an encoding.
struct TextWeights {
  const float* words;
  const float* characters;
};

/// Finds keys in an ascending list. The keys are hashes, so their high bits select a short bucket.
/// This takes a tenth of the memory of a KeyIndex, and cache misses dominate the time for a text.
class NgramIndex {
 public:
  /// `keys` must outlive the index.
  explicit NgramIndex(const std::vector<std::uint32_t>& keys);

  /// Writes 1 + the index of each of `queries` to `ids`, or 0 for an unknown key.
  void find_keys(const std::uint64_t* queries, std::size_t count, std::uint32_t* ids) const;

 private:
  const std::vector<std::uint32_t>& keys_;
  int shift_ = 32;                      // A key shifted right by this is its bucket.
  std::vector<std::uint32_t> offsets_;  // The first key of each bucket, and then the key count.
};

class TextFeatureReader {
 public:
  /// `encoding` must outlive the reader.
  explicit TextFeatureReader(const TextEncoding& encoding);

  /// Writes the features of `buffers.text` to `buffers.values`.
  void compute_features(TextWeights weights, TextBuffers& buffers) const;

 private:
  void add_scores(NgramType type, const float* weights, TextBuffers& buffers) const;

  const TextEncoding& encoding_;
  NgramIndex indices_[2];                 // By NgramType.
  std::vector<std::uint32_t> token_ids_;  // The id of each indicator's token among the words, or 0.
};

class DerivedFeatureReader {
 public:
  /// Returns the weights that score `text`, the value of `texts[text_index]` at `row` of the table.
  using SelectWeights = std::function<TextWeights(std::size_t text_index, std::size_t row,
                                                  const TokenizedText& text)>;

  /// `derived` must outlive the reader.
  explicit DerivedFeatureReader(const DerivedFeatures& derived);

  /// Writes one value for each of `rows` to each non-null array of `outputs`, which has an element
  /// for each derived feature. A source column must have its kind in training, or no values.
  /// Training passes `select_weights` to get out-of-fold scores.
  void compute_features(const TableView& table, Range rows, float* const* outputs,
                        TextBuffers& buffers, const SelectWeights& select_weights = {}) const;

 private:
  void compute_calendar_feature(const CalendarFeature& feature, const TableView& table, Range rows,
                                float* output) const;

  const DerivedFeatures& derived_;
  std::vector<TextFeatureReader> text_readers_;
};

}  // namespace hornbeam
