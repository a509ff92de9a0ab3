// Fits the features of a free-text column, which docs/user-guide/text.md describes. A training row
// is scored by a model that was fitted without its fold, so that it never sees its own label. New
// rows are scored by the mean of the folds' models.
#pragma once

#include <optional>

#include "features/derived/ngram_ridge.hpp"
#include "hornbeam/model.hpp"

namespace hornbeam {

/// The standardized values that the scores estimate, for the rows of a sample.
struct TextTargets {
  /// `class_counts` is empty if the columns of `targets` are numbers.
  TextTargets(const TableView& targets, const std::vector<std::size_t>& class_counts,
              const std::optional<ColumnView>& sample_weights);

  std::vector<std::vector<float>> values;  ///< By score, and then by row.
  std::vector<float> weights;              ///< Their mean is 1.
};

struct FittedText {
  TextEncoding encoding;
  /// By fold and by NgramType: replacements for the `weights` of the encoding.
  std::array<std::array<std::vector<float>, 2>, kTextFoldCount> fold_weights;
  bool is_informative = false;  ///< Whether a score is significantly correlated with its target.
};

/// `folds` has the fold of each of `texts`.
FittedText fit_text_encoding(const std::vector<std::string_view>& texts, const TextTargets& targets,
                             const std::vector<std::uint8_t>& folds, Executor& executor);

}  // namespace hornbeam
