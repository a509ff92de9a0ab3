// Limits the categorical splits on a high-cardinality feature to its most frequent categories.
// During training, those categories are renumbered from 1 and all the others are merged into one.
// Category 0 represents a missing value in both numberings.
#pragma once

#include <map>
#include <vector>

#include "data/binning/binned_table.hpp"
#include "data/examples.hpp"
#include "data/feature_columns.hpp"
#include "hornbeam/model.hpp"

namespace hornbeam {

class CategoryLimits {
 public:
  /// Limits `column` to `max_count` categories. `categories` has an id for each row of the table.
  /// A `max_count` of 0 disables categorical splits on the column.
  void limit_to_most_frequent(std::uint32_t column, const std::uint32_t* categories,
                              const Vocabulary& vocabulary, const Examples& examples,
                              std::size_t max_count);

  /// Converts the limited columns of `features` from vocabulary ids to training ids.
  void remap_categories(FeatureColumns& features) const;
  /// Sets `params.n_categories` of each limited column to its number of training ids.
  void update_category_counts(BinningParams& params) const;
  /// Converts the categorical splits of `model` from training ids back to vocabulary ids.
  void restore_category_ids(Model& model) const;

 private:
  struct Limit {
    /// Vocabulary ids in ascending order. The one at index `i` has the training id `i + 1`.
    std::vector<std::uint32_t> frequent_ids;
    /// The training id of all other categories. It is 0 unless they must be distinguished from
    /// missing values, in which case it follows the ids of the frequent categories.
    std::uint32_t other_id = 0;
  };

  std::map<std::uint32_t, Limit> limits_by_column_;
};

}  // namespace hornbeam
