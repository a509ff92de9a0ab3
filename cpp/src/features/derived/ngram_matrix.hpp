// The sparse matrix of which n-grams occur in which texts, over a bounded vocabulary.
#pragma once

#include "hornbeam/executor.hpp"
#include "model/text/tokenizer.hpp"

namespace hornbeam {

struct NgramMatrix {
  /// The vocabulary has the at most `max_ngram_count` n-grams that occur in the most `texts`, and
  /// none that occurs in only one.
  NgramMatrix(const std::vector<std::string_view>& texts, NgramType type,
              std::size_t max_ngram_count, const CancellationCheck& check_cancelled);

  std::size_t n_rows() const { return rows.size(); }

  /// These are indexed by n-gram. The most frequent come first, so that they share cache lines.
  std::vector<std::uint32_t> keys, document_counts;
  std::vector<float> idfs;
  std::vector<std::uint32_t> entries;  ///< N-gram indices.
  std::vector<Range> rows;             ///< The `entries` of each text.
};

}  // namespace hornbeam
