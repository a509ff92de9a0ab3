// The interface of the prediction engines. An engine adds the leaf values of some trees to the raw
// scores of some rows. Every engine adds to each output in the order of the trees, so its results
// are bitwise identical to those of the reference predictor.
#pragma once

#include <cstddef>
#include <string_view>

#include "hornbeam/table.hpp"
#include "predict/output/score_matrix.hpp"
#include "predict/prediction_context.hpp"
#include "predict/row_blocks.hpp"
#include "predict/tree_span.hpp"

namespace hornbeam {

class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;
  /// The maximum number of rows in one call of `add_scores`.
  virtual std::size_t max_rows() const = 0;
  /// `features` is the output of a FeatureReader.
  virtual void add_scores(const TableView& features, ScoreMatrix scores, PredictionContext& context,
                          const CancellationCheck& check_cancelled) const = 0;
};

}  // namespace hornbeam
