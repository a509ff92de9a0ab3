// All scratch memory of a prediction task. The Predictor reuses one context for each thread, so
// that predicting a single row allocates nothing. No result depends on what an earlier task left
// in the context, even if that task ended with an exception.
#pragma once

#include <cstddef>
#include <vector>

#include "predict/engines/sparse/scattered_row.hpp"
#include "predict/input/feature_reader.hpp"
#include "util/buffer.hpp"
#include "util/weighted_select.hpp"

namespace hornbeam {

/// The features of one block that the quantized engine's categorical and oblique splits read.
struct ConditionInputs {
  Buffer<double> values;
  Buffer<std::uint32_t> categories;
  Buffer<std::int8_t> byte_categories;  ///< The low byte of each of `categories`.
};

struct PredictionContext {
  FeatureReader::Buffers input;
  Buffer<double> scores;
  Buffer<double> transposed_scores;
  std::vector<WeightedValue> median_scratch;

  Buffer<std::byte> engine_scratch;
  ConditionInputs condition_inputs;
  ScatteredRow scattered_row;

  /// Returns an uninitialized, cache-aligned array, which is valid until the next call.
  template <class Element>
  Element* get_engine_scratch(std::size_t size) {
    return reinterpret_cast<Element*>(ensure_size(engine_scratch, size * sizeof(Element)));
  }
};

}  // namespace hornbeam
