// The prediction pipeline: read the features, let an engine add the leaf values, aggregate them,
// add the offsets and apply the link function.
#include "hornbeam/predictor.hpp"

#include <mutex>
#include <optional>

#include "predict/engines/engine_selector.hpp"
#include "predict/input/offsets.hpp"
#include "predict/input/shared_projections.hpp"
#include "predict/interval_predictor.hpp"
#include "predict/output/leaf_outputs.hpp"
#include "predict/output/output_writer.hpp"
#include "predict/output/weighted_median.hpp"
#include "util/gradual_underflow.hpp"

namespace hornbeam {
namespace {

/// Takes exclusive ownership of the calling thread's cached PredictionContext for one scope. A
/// cancellation check or a warning handler may predict again on the same thread. That nested call
/// finds the cache empty and allocates another context.
class ScopedContext {
 public:
  ScopedContext() : cache_(get_thread_cache()), context_(std::move(cache_)) {
    if (!context_) context_ = std::make_unique<PredictionContext>();
  }
  ~ScopedContext() { cache_ = std::move(context_); }

  PredictionContext& get() const { return *context_; }

 private:
  static std::unique_ptr<PredictionContext>& get_thread_cache() {
    thread_local std::unique_ptr<PredictionContext> cache;
    return cache;
  }

  std::unique_ptr<PredictionContext>& cache_;
  std::unique_ptr<PredictionContext> context_;
};

TreeSpan get_round_trees(const Model& model, RoundRange rounds) {
  require(rounds.first <= rounds.end && rounds.end <= model.n_rounds(), "rounds [", rounds.first,
          ", ", rounds.end, ") are out of range; the model has ", model.n_rounds(), " rounds");
  require(rounds.first < rounds.end || model.aggregation == Aggregation::kSum, "rounds [",
          rounds.first, ", ", rounds.end, ") are empty; a mean or median needs at least one round");
  return {model.trees.data() + rounds.first * model.trees_per_round,
          model.trees.data() + rounds.end * model.trees_per_round};
}

}  // namespace

class Predictor::Impl {
 public:
  Impl(std::shared_ptr<const Model> shared_model,
       std::shared_ptr<const FeatureReader> shared_reader, RoundRange round_range,
       std::string_view forced_name)
      : model(std::move(shared_model)),
        reader(std::move(shared_reader)),
        writer(*model),
        rounds(round_range),
        trees(get_round_trees(*model, rounds)),
        requires_offsets(model->requires_offsets && rounds.first == 0),
        forced_engine(forced_name),
        initial_scores_(rounds.first == 0 ? model->base_scores
                                          : std::vector<double>(model->n_outputs())),
        selector_(make_engine_selector()) {}

  const Engine& select_engine(const TableView& table, Executor& executor) const {
    return selector_.select_engine(table, executor);
  }

  void predict(const TableView& table, const TableView* offsets, Output output, double* out,
               std::size_t width, Executor& executor) const {
    const GradualUnderflowScope gradual_underflow;
    const std::size_t n_rows = table.n_rows();
    const Engine& engine = select_engine(table, executor);
    const std::size_t task_rows = choose_rows_per_task(n_rows, initial_scores_.size(), executor);
    const std::size_t chunk_rows = engine.max_rows();
    parallel_for_blocks(executor, n_rows, task_rows, [&](Range task, std::size_t worker) {
      // A custom executor may run the task on a thread that flushes subnormals to zero.
      const GradualUnderflowScope gradual_underflow_in_task;
      const CancellationCheck check_cancelled = [&executor, worker] {
        executor.check_cancelled(worker);
      };
      const ScopedContext scoped_context;
      PredictionContext& context = scoped_context.get();
      for (std::size_t first_row = task.begin; first_row < task.end; first_row += chunk_rows) {
        if (first_row > task.begin) check_cancelled();
        const Range rows{first_row, std::min(task.end, first_row + chunk_rows)};
        reader->read_features(table, rows, context.input);
        append_projection_features(shared_.projections, n_model_features_, context.input.features);
        const ScoreMatrix scores = initialize_scores(rows.size(), context);
        engine.add_scores(context.input.features.view(), scores, context, check_cancelled);
        aggregate_scores(scores, rows.size(), context);
        if (offsets) add_offsets(*offsets, rows, scores);
        writer.write_rows(scores, rows.size(), output, out + first_row * width, width,
                          context.transposed_scores);
      }
    });
  }

  /// It is created on first use, so that a model that only predicts does not pay for it.
  const IntervalPredictor& get_interval_predictor() const {
    const std::lock_guard lock(interval_mutex_);
    if (!interval_predictor_) interval_predictor_.emplace(*model, *reader);
    return *interval_predictor_;
  }

  const std::shared_ptr<const Model> model;
  const std::shared_ptr<const FeatureReader> reader;
  const OutputWriter writer;
  const RoundRange rounds;
  const TreeSpan trees;
  const bool requires_offsets;
  const std::string forced_engine;  // empty for automatic selection

 private:
  /// Rewrites the trees for the engines where necessary, and sets the layout of the scores.
  EngineSelector make_engine_selector() {
    TreeSpan engine_trees = trees;
    if (auto shared = SharedProjections::compile(trees, n_model_features_)) {
      shared_ = std::move(*shared);
      engine_trees = make_tree_span(shared_.trees);
    }
    if (model->aggregation == Aggregation::kWeightedMedian) {
      // The median needs the value of every tree, so each tree writes to a separate output.
      median_.emplace(trees);
      median_trees_.assign(engine_trees.begin(), engine_trees.end());
      for (std::uint32_t i = 0; i < trees.size(); ++i) median_trees_[i].first_output = i;
      engine_trees = make_tree_span(median_trees_);
      initial_scores_.assign(trees.size(), 0);
    }
    for (const Tree& tree : trees) has_vector_leaves_ |= tree.n_outputs > 1;
    if (has_vector_leaves_) initial_scores_.resize(pad_output_count(initial_scores_.size()));
    return {engine_trees, model->schema, shared_.projections.size(), forced_engine};
  }

  ScoreMatrix initialize_scores(std::size_t n_rows, PredictionContext& context) const {
    const std::size_t n_scores = initial_scores_.size();
    double* scores = ensure_size(context.scores, n_rows * n_scores);
    if (has_vector_leaves_) {
      for (std::size_t row = 0; row < n_rows; ++row)
        std::copy(initial_scores_.begin(), initial_scores_.end(), scores + row * n_scores);
      return {scores, 1, n_scores};
    }
    for (std::size_t output = 0; output < n_scores; ++output)
      std::fill_n(scores + output * n_rows, n_rows, initial_scores_[output]);
    return {scores, n_rows, 1};
  }

  void aggregate_scores(ScoreMatrix scores, std::size_t n_rows, PredictionContext& context) const {
    if (model->aggregation == Aggregation::kMean) {
      const auto n_trees = static_cast<double>(trees.size());
      for (std::size_t i = 0; i < n_rows * initial_scores_.size(); ++i) scores.scores[i] /= n_trees;
    }
    for (std::size_t row = 0; median_ && row < n_rows; ++row) {
      scores.at(row, 0) =
          median_->compute_median(&scores.at(row, 0), scores.output_stride, context.median_scratch);
    }
  }

  void add_offsets(const TableView& offsets, Range rows, ScoreMatrix scores) const {
    for (std::size_t output = 0; output < model->n_outputs(); ++output) {
      const ColumnView column = offsets.column(offsets.n_columns() > 1 ? output : 0);
      for (std::size_t i = 0; i < rows.size(); ++i)
        scores.at(i, output) += read_number(column, rows.begin + i);
    }
  }

  std::vector<double> initial_scores_;  // one for each score that the engines accumulate
  std::size_t n_model_features_ = model->schema.n_features();
  SharedProjections shared_;
  bool has_vector_leaves_ = false;
  std::optional<WeightedMedian> median_;
  std::vector<Tree> median_trees_;
  mutable std::mutex interval_mutex_;
  mutable std::optional<IntervalPredictor> interval_predictor_;
  EngineSelector selector_;  // last, because its initializer modifies the members above
};

Predictor::Predictor(Model model) : Predictor(std::make_shared<const Model>(std::move(model))) {}

Predictor::Predictor(const std::shared_ptr<const Model>& model)
    : Predictor(std::make_unique<Impl>(model, std::make_shared<FeatureReader>(*model),
                                       RoundRange{0, model->n_rounds()}, "")) {}

Predictor::Predictor(std::unique_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Predictor Predictor::slice_rounds(RoundRange rounds) const {
  return Predictor(
      std::make_unique<Impl>(impl_->model, impl_->reader, rounds, impl_->forced_engine));
}

Predictor Predictor::force_engine(std::string_view engine_name) const {
  return Predictor(std::make_unique<Impl>(impl_->model, impl_->reader, impl_->rounds, engine_name));
}

std::string_view Predictor::get_engine_name(const TableView& table) const {
  const GradualUnderflowScope gradual_underflow;
  Executor serial;
  impl_->reader->validate_table(table, "X", serial);
  return impl_->select_engine(table, serial).name();
}

std::size_t Predictor::width(Output output) const {
  return get_output_width(*impl_->model, output);
}

bool Predictor::should_parallelize(std::size_t n_rows) const {
  // The threshold is about 50 microseconds. Reading and writing a row costs as much as ten trees.
  constexpr std::size_t kMinParallelTraversals = 50'000, kRowOverhead = 10;
  return n_rows > kBlockRows &&
         n_rows * (impl_->trees.size() + kRowOverhead) >= kMinParallelTraversals;
}

void Predictor::predict(const TableView& table, Output output, double* out) const {
  Executor serial;
  predict(table, output, out, serial);
}

void Predictor::predict(const TableView& table, Output output, double* out,
                        Executor& executor) const {
  check_offset_presence(impl_->requires_offsets, false);
  impl_->reader->validate_table(table, "X", executor);
  impl_->predict(table, nullptr, output, out, width(output), executor);
}

void Predictor::predict(const TableView& table, const TableView& offsets, Output output,
                        double* out, Executor& executor) const {
  check_offset_presence(impl_->requires_offsets, true);
  impl_->reader->validate_table(table, "X", executor);
  check_offsets(offsets, table.n_rows(), RowSet(table.n_rows()), *impl_->model, "");
  impl_->predict(table, &offsets, output, out, width(output), executor);
}

void Predictor::predict_leaves(const TableView& table, std::int32_t* out,
                               Executor& executor) const {
  write_leaf_indices({*impl_->model, impl_->trees, *impl_->reader}, table, out, executor);
}

void Predictor::predict_quantiles(const TableView& table, const std::vector<double>& levels,
                                  double* out, Executor& executor) const {
  write_quantiles({*impl_->model, impl_->trees, *impl_->reader}, table, levels, out, executor);
}

void Predictor::predict_interval(const TableView& table, double coverage, double* out,
                                 Executor& executor) const {
  write_intervals(table, nullptr, coverage, out, executor);
}

void Predictor::predict_interval(const TableView& table, const TableView& offsets, double coverage,
                                 double* out, Executor& executor) const {
  write_intervals(table, &offsets, coverage, out, executor);
}

void Predictor::write_intervals(const TableView& table, const TableView* offsets, double coverage,
                                double* out, Executor& executor) const {
  require(coverage > 0 && coverage <= 1, "coverage must be above 0 and at most 1; got ", coverage);
  const Model& model = *impl_->model;
  if (!model.intervals && model.aggregation == Aggregation::kMean) {
    check_offset_presence(impl_->requires_offsets, offsets != nullptr);
    return predict_quantiles(table, {(1 - coverage) / 2, (1 + coverage) / 2}, out, executor);
  }
  const IntervalPredictor& interval_predictor = impl_->get_interval_predictor();
  require(impl_->trees.size() == model.trees.size(),
          "prediction intervals are calibrated for all rounds; do not use slice_rounds");
  std::vector<double> scores(table.n_rows() * model.n_outputs());
  if (offsets) {
    predict(table, *offsets, Output::kRaw, scores.data(), executor);
  } else {
    predict(table, Output::kRaw, scores.data(), executor);
  }
  std::vector<double> predictions(table.n_rows() * width(Output::kResponse));
  convert_raw_scores(scores.data(), table.n_rows(), Output::kResponse, predictions.data());
  interval_predictor.write_intervals(table, {scores.data(), predictions.data()}, coverage, out,
                                     executor);
}

void Predictor::convert_raw_scores(const double* raw_scores, std::size_t n_rows, Output output,
                                   double* out) const {
  const std::size_t n_outputs = width(Output::kRaw);
  std::vector<double> scores(raw_scores, raw_scores + n_rows * n_outputs);
  const ScopedContext context;
  impl_->writer.write_rows({scores.data(), 1, n_outputs}, n_rows, output, out, width(output),
                           context.get().transposed_scores);
}

}  // namespace hornbeam
