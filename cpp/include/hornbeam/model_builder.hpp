// Builds a Model from trees that another library, the source, has trained. The builder converts the
// source's split conditions so that every row reaches the same leaf as it does in the source.
//
// code      The integer that identifies a category in the source.
// sentinel  A number, such as 0 or -999, that the source treats as a missing value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// How the source compares a value with a threshold.
struct SourceRules {
  bool rounds_to_float = false;  ///< Whether the value is first rounded to the nearest float.
  bool ties_go_left = true;
  /// The closed interval of sentinels. It applies to nodes with `sentinels_are_missing`.
  double min_sentinel = 0;
  double max_sentinel = 0;
};

struct SourceNode {
  static constexpr std::int64_t kNone = -1;

  /// The indices of the children in `SourceTree::nodes`. Both are kNone for a leaf.
  std::int64_t left = kNone;
  std::int64_t right = kNone;
  std::int64_t column = 0;
  /// The index in `SourceTree::category_sets` of the codes that go left. If it is kNone, the split
  /// compares `threshold` with the value, or with the code in a categorical column.
  std::int64_t category_set = kNone;
  double threshold = 0;
  bool missing_left = false;
  bool sentinels_are_missing = false;
  double cover = 0;  ///< Read for leaves only. The cover of a split is the sum over its leaves.
  /// If NaN, the gain is computed as the split's reduction in the cover-weighted sum of squared
  /// deviations of the leaf values.
  double gain = std::numeric_limits<double>::quiet_NaN();
};

struct SourceTree {
  std::vector<SourceNode> nodes;  ///< The root, followed by the other nodes in any order.
  std::vector<double> values;     ///< `n_outputs` values per node. Read for leaves only.
  std::vector<std::vector<std::uint32_t>> category_sets;
  std::size_t n_deleted = 0;  ///< The number of `nodes` that are unreachable from the root.
  std::uint32_t first_output = 0;
  std::uint32_t n_outputs = 1;
  double weight = 1;
};

/// Every method throws InvalidInput if its arguments cannot form a valid model.
class ModelBuilder {
 public:
  /// If a split sends its sentinels to the other side than its threshold would, its subtree is
  /// duplicated. This limits the total number of nodes that duplication adds.
  static constexpr std::size_t kMaxCopiedNodes = std::size_t{1} << 23;

  /// `header` is the model without trees, vocabularies or encodings.
  ModelBuilder(Model header, SourceRules rules);

  /// Makes `column` categorical. Call it before `add_tree`. The values of `vocabulary` may be in
  /// any order; `codes` has the code of each value and must be strictly ascending. With
  /// UnknownCategoryPolicy::kRare, an unknown value belongs to no category set.
  void set_categories(std::uint32_t column, Vocabulary vocabulary,
                      std::vector<std::uint32_t> codes);
  /// Accepts any data type in `column`, which no split may read. Call it before `add_tree`.
  void ignore_column(std::uint32_t column);

  void add_tree(SourceTree source);
  Model finish() &&;

 private:
  struct CategoryCodes {
    std::vector<std::uint32_t> codes;
    std::vector<std::uint32_t> categories;  ///< The model's category for each code.
  };

  void set_column_kind(std::uint32_t column, ColumnKind kind);
  bool is_categorical(const SourceNode& node) const;
  CategoricalSplit make_categorical_split(const SourceNode& node, const SourceTree& source) const;
  /// Validates and normalizes `source`, and returns the node count of the converted tree.
  std::size_t prepare_tree(SourceTree& source);
  Tree convert_tree(const SourceTree& source, std::size_t node_count) const;

  Model model_;
  SourceRules rules_;
  std::map<std::uint32_t, CategoryCodes> category_codes_;  ///< Keyed by column index.
  double n_copied_nodes_ = 0;
};

}  // namespace hornbeam
