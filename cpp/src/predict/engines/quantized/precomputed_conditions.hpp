// Lets the quantized engine evaluate categorical and oblique splits. Before a tree is applied to a
// block, each of its distinct conditions is evaluated for all rows, and the branches are written to
// an additional bin column. The tree is rewritten with threshold splits on those columns, which are
// numbered as features after the model's own.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "predict/engines/engine.hpp"
#include "simd/dispatch.hpp"

namespace hornbeam {

/// Returns the signed bin that represents `branch`. The lowest bin is reserved for missing values.
constexpr std::int8_t encode_branch(std::size_t branch) {
  return static_cast<std::int8_t>((branch + 1) ^ 0x80);
}

/// Each kernel writes the encoded branch of kBlockRows rows to `out`.
struct ConditionKernels {
  /// The largest table for `look_up_branches`, or 0 if there is no byte shuffle instruction.
  std::size_t max_shuffle_table_size;
  /// `table` has `n_groups` groups of 16 bytes, each XORed with the previous one.
  void (*look_up_branches)(const std::int8_t* table, std::size_t n_groups,
                           const std::int8_t* categories, std::int8_t* out);
  /// A term's `feature` is a column of `values`, which are already clipped to the term's bounds.
  void (*evaluate_oblique_split)(const ProjectionTerm* terms, std::size_t n_terms,
                                 const double* values, double threshold, bool missing_left,
                                 std::int8_t* out);

  template <SimdLevel>
  static ConditionKernels create();
};

class PrecomputedConditions {
 public:
  /// Returns nothing if there are so many conditions that traversing the trees is faster.
  static std::optional<PrecomputedConditions> compile(TreeSpan trees, const Schema& schema,
                                                      std::size_t n_features, Executor& executor);

  /// The rewritten trees, which have only threshold splits.
  TreeSpan trees() const { return make_tree_span(trees_); }

  /// `features` must have at most kBlockRows rows.
  void read_inputs(const TableView& features, ConditionInputs& inputs) const;
  /// Writes one bin column to `out` for each condition of `tree`, which is an element of `trees()`.
  void evaluate_conditions(const Tree& tree, const ConditionInputs& inputs, std::int8_t* out) const;

 private:
  /// A categorical condition if `branch_table` is not empty, and otherwise an oblique one.
  struct Condition {
    Projection terms;
    double threshold = 0;
    bool missing_left = false;
    std::uint32_t category_input = 0;
    std::vector<std::int8_t> branch_table;  // by category

    bool operator==(const Condition& other) const;
  };

  Condition make_condition(const Tree& tree, const Node& node, const Schema& schema);
  bool append_tree(const Tree& source, const Schema& schema, std::size_t n_features);

  const ConditionKernels* kernels_ = &get_kernels<ConditionKernels>();
  std::vector<Tree> trees_;
  std::vector<std::vector<Condition>> conditions_;  // by tree
  // These give the column in ConditionInputs for a feature with its clip bounds, and for a
  // categorical feature.
  std::map<std::tuple<std::uint32_t, double, double>, std::uint32_t> value_inputs_;
  std::map<std::uint32_t, std::uint32_t> category_inputs_;
  std::size_t table_bytes_ = 0;
};

}  // namespace hornbeam
