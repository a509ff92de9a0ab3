// Data preparation for gradient boosting: schema inference, target encoding, precomputed
// projections and binning. The result can be cached and shared by several fits on the same table.
#pragma once

#include <memory>

#include "boosting/auto_config/internal_params.hpp"
#include "features/encoding/category_limits.hpp"
#include "features/schema/quantized_shard.hpp"
#include "hornbeam/boosting.hpp"
#include "objective/objective.hpp"
#include "predict/input/feature_reader.hpp"
#include "tree/sparse/sparse_bin_index.hpp"

namespace hornbeam {

/// Everything that is computed from X before the first tree. Its fields point to one another.
struct PreparedData {
  Schema schema;
  std::shared_ptr<const QuantizedShard> quantized_shard;  ///< Null on one machine.
  FeatureColumns features;  ///< Has all rows of X, not only the training rows.
  CategoryLimits category_limits;
  std::vector<Projection> projections;  ///< Their values are the last `features`.
  RowSet rows;
  std::optional<BinnedTable> table;
  std::optional<SparseBinIndex> sparse_bin_index;
  /// With a warm start, it holds the category indices of `features`.
  FeatureReader::Buffers warm_start_buffers;
};

/// The inputs of `prepare_data`.
struct PreparationJob {
  const Examples& all_examples;  ///< Includes any validation split.
  const Examples& training;
  const RowSet* validation_rows;
  const BoostingParams& params;
  const Objective& loss;
  const Model& model;
  const Model* warm_start_model;
  ProjectionMode projection_mode;
  std::optional<std::uint32_t> single_column;  ///< If set, all other columns are ignored.
  std::optional<std::uint32_t> ignored_column;

  /// Censored times and targets with offsets cannot be averaged directly, so their residuals are
  /// encoded instead. So are those of `loss="normal"`, which then describe the variance too.
  bool should_encode_residuals() const {
    return is_survival(params.loss) || estimates_std(params.loss) || training.table.offsets;
  }
  bool needs_residuals() const {
    return should_encode_residuals() || projection_mode != ProjectionMode::kNone;
  }

  /// Jobs on the same table that have the same key produce the same result.
  std::uint64_t compute_cache_key() const;
};

std::shared_ptr<const PreparedData> prepare_data(const PreparationJob& job, Executor& executor);

/// Returns the columns of `table` as `model` reads them, without copying the numeric ones.
/// `buffers` receives the model's encoded features, and must outlive the result.
FeatureColumns read_model_features(const Model& model, const TableView& table,
                                   std::string_view name, FeatureReader::Buffers& buffers,
                                   Executor& executor);

/// Returns a digest of the row indices, targets, weights, offsets and groups, but not the features.
std::uint64_t compute_examples_digest(const Examples& examples);

}  // namespace hornbeam
