// The fallback engine. It traverses the model's own nodes, so it supports every model and table and
// needs no compilation.
#pragma once

#include "predict/engines/engine.hpp"
#include "predict/leaf_finder.hpp"

namespace hornbeam {

class GenericEngine final : public Engine {
 public:
  /// `trees` must outlive the engine.
  explicit GenericEngine(TreeSpan trees) : trees_(trees) {}

  std::string_view name() const override { return "generic"; }
  std::size_t max_rows() const override { return kMaxTaskRows; }

  void add_scores(const TableView& features, ScoreMatrix scores, PredictionContext&,
                  const CancellationCheck& check_cancelled) const override {
    const auto add_leaf = [&](std::size_t row, const Tree& tree, const Node& leaf) {
      double* row_scores = &scores.at(row, tree.first_output);
      const double* leaf_values = tree.get_leaf_values(leaf);
      for (std::size_t i = 0; i < tree.n_outputs; ++i) row_scores[i] += leaf_values[i];
    };
    for_each_leaf(trees_, FeatureTable(features), check_cancelled, add_leaf);
  }

 private:
  TreeSpan trees_;
};

}  // namespace hornbeam
