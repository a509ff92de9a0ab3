// Assigns the training rows to the folds of one text column. Rows of one group, or else with equal
// texts, share a fold, and so do small sets of near duplicates. No copy of a row then scores it.
#pragma once

#include "features/derived/row_sample.hpp"
#include "model/text/tokenizer.hpp"
#include "util/key_index.hpp"

namespace hornbeam {

class TextFolds {
 public:
  /// `texts` are the values of the rows of `sample`, which was drawn from `examples`.
  TextFolds(const Examples& examples, const RowSample& sample,
            const std::vector<std::string_view>& texts, Executor& executor);

  /// The fold of each row of the sample.
  const std::vector<std::uint8_t>& sample_folds() const { return sample_folds_; }
  /// `row` is an index into this worker's table, and `text` is its value.
  std::uint8_t find_fold(std::size_t row, const TokenizedText& text) const;

 private:
  static constexpr std::uint8_t kUnassigned = UINT8_MAX;

  void index_texts(const std::vector<std::string_view>& texts);

  std::vector<std::uint8_t> sample_folds_;
  std::vector<std::uint8_t> row_folds_;  // By row of the table.
  // These find the fold of an unassigned row from a sampled text that it resembles.
  KeyIndex<std::uint64_t> key_index_;
  std::vector<std::uint8_t> key_folds_;
};

}  // namespace hornbeam
