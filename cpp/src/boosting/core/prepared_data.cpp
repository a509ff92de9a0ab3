#include "boosting/core/prepared_data.hpp"

#include <numeric>

#include "boosting/core/boosting_state.hpp"
#include "boosting/params/cache_key.hpp"
#include "ensemble/training_setup.hpp"
#include "features/encoding/target_encoding.hpp"
#include "features/projection/projection_selection.hpp"
#include "features/schema/schema_builder.hpp"
#include "predict/input/shared_projections.hpp"
#include "util/digest.hpp"

namespace hornbeam {
namespace {

/// Above this many numeric columns, projections seldom improve accuracy, and selecting them would
/// read every column.
constexpr std::size_t kMaxProjectionColumns = 1000;

/// The negative gradients at the base scores, computed on first use.
class InitialResiduals {
 public:
  explicit InitialResiduals(const PreparationJob& job) : job_(job) {}

  /// Returns the training examples with the residuals as their targets.
  Examples as_examples(Executor& executor) {
    if (values_.empty()) compute_values(executor);
    Examples examples = job_.training;
    examples.table.targets = {n_rows_, job_.model.n_outputs(), ColumnView::of(values_.data()),
                              static_cast<std::ptrdiff_t>(n_rows_ * sizeof(double))};
    return examples;
  }

 private:
  void compute_values(Executor& executor) {
    const Examples& examples = job_.training;
    BoostingState state(examples, job_.loss, job_.model.base_scores);
    state.compute_derivatives(job_.loss.make_gradient_function(examples), executor);
    values_.resize(job_.model.n_outputs() * n_rows_);
    for (std::size_t output = 0; output < job_.model.n_outputs(); ++output) {
      const float* gradients = state.derivatives.get_view(output, nullptr).gradients;
      for (std::size_t i = 0; i < examples.size(); ++i)
        values_[output * n_rows_ + examples.rows[i]] = -gradients[i];
    }
  }

  const PreparationJob& job_;
  const std::size_t n_rows_ = job_.training.table.features.n_rows();
  std::vector<double> values_;  // By output, then by row of the table.
};

/// Copies `columns` of `table` to every worker, for the rows that `select_sample_rows` would select
/// on one machine.
FeatureColumns gather_projection_sample(const Examples& examples, const TableView& table,
                                        const std::vector<std::uint32_t>& columns) {
  std::vector<std::size_t> indices(std::min(examples.global_size(), kProjectionSampleRows));
  for (std::size_t i = 0; i < indices.size(); ++i)
    indices[i] = i * examples.global_size() / indices.size();
  FeatureColumns sample({indices.size(), table.n_columns(), make_all_missing_view(), 0});
  for (const std::uint32_t column : columns) {
    const std::vector<double> values = examples.distribution.gather_at_indices(
        indices,
        [&](std::size_t i) { return read_number(table.column(column), examples.rows[i]); });
    std::copy(values.begin(), values.end(), sample.allocate_column<double>(column));
  }
  return sample;
}

std::vector<Projection> find_projections(const PreparationJob& job, const PreparedData& data,
                                         InitialResiduals& residuals, Executor& executor) {
  const auto& signs = job.params.monotonic_cst;
  std::vector<std::uint32_t> columns;
  for (std::uint32_t i = 0; i < data.schema.n_columns; ++i) {
    const bool is_unconstrained = !signs || i >= signs->size() || (*signs)[i] == 0;
    if (is_unconstrained && !data.schema.vocabularies.count(i)) columns.push_back(i);
  }
  if (columns.size() < 2 || columns.size() > kMaxProjectionColumns) return {};
  const Examples examples = residuals.as_examples(executor);
  if (!examples.distribution.is_distributed()) {
    return select_projections(
        {data.features.view(), examples.rows, columns, examples.table.targets, job.projection_mode},
        executor);
  }
  std::vector<std::uint32_t> outputs(examples.n_targets());
  std::iota(outputs.begin(), outputs.end(), 0);
  const FeatureColumns features = gather_projection_sample(examples, data.features.view(), columns);
  const FeatureColumns targets =
      gather_projection_sample(examples, examples.table.targets, outputs);
  return select_projections({features.view(), RowSet(features.view().n_rows()), columns,
                             targets.view(), job.projection_mode},
                            executor);
}

CategoryLimits encode_categories(const PreparationJob& job, PreparedData& data,
                                 InitialResiduals& residuals, Executor& executor) {
  const BoostingParams& params = job.params;
  TargetEncodingOptions options{params.target_statistics,
                                static_cast<std::size_t>(params.max_combinations.value_or(0)),
                                params.multiway, RandomKey(params.random_state)[kTargetEncoding]};
  // With `single_column`, a category's encoded mean must be nearly unbiased at any row count. The
  // trees then learn the shrinkage.
  constexpr double kWeakPriorRows = 0.25;
  if (job.single_column) options.prior_rows = kWeakPriorRows;
  TargetEncodingTask task{&job.training, job.validation_rows,
                          job.model.classes.size() == 1 ? count_labels(job.model.classes[0]) : 0};
  std::optional<Examples> residual_examples;
  if (!data.schema.vocabularies.empty() && job.should_encode_residuals()) {
    task.training = &residual_examples.emplace(residuals.as_examples(executor));
    task.n_classes = 0;
  }
  return add_encoded_features(task, options, data.features, data.schema, executor);
}

/// Workers exchange histograms, which exist only for columns with one-byte bins.
void check_distributable_categories(const BinningParams& binning, const Schema& schema) {
  for (const auto& [column, n_categories] : binning.n_categories) {
    if (n_categories <= kMaxByteBins) continue;
    throw_invalid_input("column ", schema.label(column), " has ", n_categories,
                        " categories, but categorical splits on over ", kMaxByteBins,
                        " cannot be distributed; use target_statistics, which supports up to ",
                        kMaxEncodedOutputs, " classes or targets");
  }
}

}  // namespace

std::uint64_t compute_examples_digest(const Examples& examples) {
  Digest digest;
  digest << examples.size() << examples.weights << examples.groups;
  if (examples.rows.indices())
    digest.add_bytes(examples.rows.indices(), examples.size() * sizeof(std::uint32_t));
  std::vector<double> values(examples.size());
  const auto add_columns = [&](const TableView& table) {
    for (std::size_t i = 0; i < table.n_columns(); ++i) {
      read_column(table.column(i), examples.rows.indices(), {0, values.size()}, values.data());
      digest.add_bytes(values.data(), values.size() * sizeof(double));
    }
  };
  add_columns(examples.table.targets);
  if (examples.table.offsets) add_columns(*examples.table.offsets);
  return digest.bits();
}

std::uint64_t PreparationJob::compute_cache_key() const {
  Digest digest;
  const auto add_rows = [&](const RowSet& rows) {
    digest.add_bytes(rows.indices(), rows.indices() ? rows.size() * sizeof(std::uint32_t) : 0);
  };
  add_rows(all_examples.rows);
  add_rows(training.rows);
  digest << compute_params_key(params, CacheScope::kBins) << single_column << ignored_column;
  bool has_categories = !params.categorical_features.empty() || all_examples.table.shard;
  for (std::size_t i = 0; i < model.schema.n_columns; ++i) {
    const ColumnView column = all_examples.table.features.column(i);
    has_categories |= column.is_categorical || column.kind == ColumnKind::kText;
  }
  if (!has_categories && projection_mode == ProjectionMode::kNone) return digest.bits();
  digest << compute_examples_digest(training) << model.class_counts()
         << compute_params_key(params, CacheScope::kDerivedFeatures) << projection_mode;
  if (projection_mode != ProjectionMode::kNone)
    digest << compute_params_key(params, CacheScope::kProjections);
  if (needs_residuals())
    digest << compute_params_key(params, CacheScope::kResiduals) << model.base_scores;
  return digest.bits();
}

FeatureColumns read_model_features(const Model& model, const TableView& table,
                                   std::string_view name, FeatureReader::Buffers& buffers,
                                   Executor& executor) {
  const FeatureReader reader(model, FeatureReader::kCategorical);
  reader.validate_table(table, name, executor);
  FeatureColumns features(table);
  if (model.schema.kinds.empty() && model.schema.vocabularies.empty() && table.is_numeric_matrix())
    return features;
  const TableView converted = reader.read_features(table, {0, table.n_rows()}, buffers);
  for (std::uint32_t i = 0; i < model.schema.n_columns; ++i) {
    if (model.schema.vocabularies.count(i)) {
      features.set_column(i, converted.column(i));
    } else if (table.column(i).kind != model.schema.kind(i)) {
      features.set_column(i, make_all_missing_view());
    }
  }
  return features;
}

std::shared_ptr<const PreparedData> prepare_data(const PreparationJob& job, Executor& executor) {
  const auto data = std::make_shared<PreparedData>();
  const BoostingParams& params = job.params;
  Schema& schema = data->schema = job.model.schema;
  if (job.warm_start_model) {
    schema = job.warm_start_model->schema;
    schema.encodings.clear();
    data->features = read_model_features(*job.warm_start_model, job.all_examples.table.features,
                                         "X", data->warm_start_buffers, executor);
  } else if (job.all_examples.table.shard) {
    data->quantized_shard = job.all_examples.table.shard_state->quantized;
    schema = data->quantized_shard->schema;
    data->features = data->quantized_shard->make_feature_columns();
  } else {
    Examples examples = job.all_examples;
    data->features = infer_schema(examples, params, schema, executor);
  }
  for (std::uint32_t column = 0; job.single_column && column < schema.n_columns; ++column) {
    if (column == job.single_column) continue;
    schema.vocabularies.erase(column);
    data->features.set_column(column, make_all_missing_view());
  }
  if (job.ignored_column) data->features.set_column(*job.ignored_column, make_all_missing_view());
  BinningParams binning =
      make_binning_params(schema, *params.max_bins, RandomKey(params.random_state));
  {
    InitialResiduals residuals(job);  // Freed before the bins are allocated.
    data->category_limits = encode_categories(job, *data, residuals, executor);
    data->category_limits.remap_categories(data->features);
    if (job.projection_mode != ProjectionMode::kNone)
      data->projections = find_projections(job, *data, residuals, executor);
  }
  data->category_limits.update_category_counts(binning);
  append_projection_features(data->projections, schema.n_features(), data->features);

  binning.distribution = job.training.distribution;
  if (data->quantized_shard) {
    check_distributable_categories(binning, schema);
    binning.edges = data->quantized_shard->get_bin_edges();
  }
  data->rows = job.training.rows;
  BinnedTable& table = data->table.emplace(data->features.view(), data->rows, binning, executor);
  // Multiway splits are searched on rows, so their columns need no histograms.
  table.build_feature_blocks(!params.multiway, executor);
  data->sparse_bin_index.emplace(table);
  return data;
}

std::shared_ptr<const PreparedData> BinCache::get_or_prepare(
    std::uint64_t key, const std::function<std::shared_ptr<const PreparedData>()>& prepare) {
  std::unique_lock lock(mutex_);
  for (const auto& [entry_key, data] : entries_) {
    if (entry_key == key) return data;
  }
  if (entries_.size() >= kMaxEntries) entries_.erase(entries_.begin());
  ++n_misses_;
  // A fit that blocked on the mutex could not be cancelled, so concurrent fits each call `prepare`
  // without holding the lock.
  lock.unlock();
  std::shared_ptr<const PreparedData> result = prepare();
  lock.lock();
  return entries_.emplace_back(key, std::move(result)).second;
}

std::size_t BinCache::n_misses() const {
  const std::lock_guard lock(mutex_);
  return n_misses_;
}

}  // namespace hornbeam
