#include "explain/perturbation_evaluator.hpp"

#include <deque>

#include "explain/incremental_traversal.hpp"
#include "predict/input/offsets.hpp"

namespace hornbeam {

/// Predicts every variant of every group from scratch with the Predictor.
class alignas(64) PerturbationEvaluator::FullPredictionWorker {
 public:
  explicit FullPredictionWorker(const PerturbationEvaluator& evaluator) : evaluator_(evaluator) {}

  void evaluate_block(const Job& job, Range samples, double* totals,
                      const CancellationCheck& check_cancelled) {
    const std::size_t n_rows = samples.size(), n_outputs = evaluator_.model_.n_outputs();
    const ColumnGroups& groups = evaluator_.groups_;
    const TableView original =
        gather_rows(evaluator_.reader_, job.examples.table.features, evaluator_.used_features_,
                    {job.examples.rows.indices(), samples.begin, n_rows}, original_storage_);
    std::vector<ColumnView> views;
    for (std::size_t column = 0; column < original.n_columns(); ++column)
      views.push_back(original.column(column));
    std::vector<double> raw_scores(n_rows * n_outputs), offsets(raw_scores.size());
    for (std::size_t i = 0; i < offsets.size(); ++i)
      offsets[i] = job.examples.offset(samples.begin + i / n_outputs, i % n_outputs);
    Executor serial(check_cancelled);
    const auto predict_variant = [&](std::size_t group, std::size_t variant) {
      const Predictor& predictor = evaluator_.predictor_;
      if (evaluator_.model_.requires_offsets) {
        predictor.predict({n_rows, views}, TableView::row_major(offsets.data(), n_rows, n_outputs),
                          Output::kRaw, raw_scores.data(), serial);
      } else {
        predictor.predict({n_rows, views}, Output::kRaw, raw_scores.data(), serial);
      }
      job.consume_scores(group, variant, samples, raw_scores.data(), totals);
    };
    predict_variant(groups.size(), 0);
    std::vector<std::uint32_t> rows(n_rows);
    for (std::size_t variant = 0; variant < evaluator_.n_variants_; ++variant) {
      job.select_rows(variant, samples, rows.data());
      const TableView replacement =
          gather_rows(evaluator_.reader_, job.replacements, evaluator_.replaced_features_,
                      {rows.data(), 0, n_rows}, replacement_storage_);
      for (std::size_t group = 0; group < groups.size(); ++group) {
        for (const std::uint32_t column : groups[group]) views[column] = replacement.column(column);
        predict_variant(group, variant);
        for (const std::uint32_t column : groups[group]) views[column] = original.column(column);
      }
    }
  }

 private:
  const PerturbationEvaluator& evaluator_;
  FeatureColumns original_storage_, replacement_storage_;
};

PerturbationEvaluator::PerturbationEvaluator(const Model& model, const ColumnGroups& groups,
                                             std::size_t n_variants)
    : model_(model),
      groups_(groups),
      // The aliasing constructor makes a shared_ptr that does not own the model.
      predictor_(std::shared_ptr<const Model>(std::shared_ptr<void>(), &model)),
      reader_(model),
      sources_(model.schema),
      used_features_(list_used_features(model)),
      n_model_features_(model.schema.n_features()),
      n_variants_(n_variants),
      trees_(get_all_trees(model)),
      n_sums_(model.n_outputs()) {
  if (auto shared = SharedProjections::compile(trees_, n_model_features_)) {
    shared_ = std::move(*shared);
    trees_ = {shared_.trees.data(), shared_.trees.data() + shared_.trees.size()};
  }
  if (model.aggregation == Aggregation::kWeightedMedian) {
    median_.emplace(trees_);
    n_sums_ = trees_.size();
  }
  find_feature_changes();
}

void PerturbationEvaluator::find_feature_changes() {
  const auto n_groups = static_cast<std::uint32_t>(groups_.size());
  std::vector<std::vector<std::uint32_t>> groups_by_feature(n_model_features_ +
                                                            shared_.projections.size());
  for (std::uint32_t group = 0; group < n_groups; ++group) {
    for (const std::uint32_t column : groups_[group]) {
      validate_column_index(model_.schema, column);
      if (!groups_by_feature[column].empty() && groups_by_feature[column].back() == group) {
        throw_invalid_input("column ", model_.schema.label(column),
                            " is given twice; list each column once");
      }
      groups_by_feature[column].push_back(group);
    }
  }
  changes_.resize(n_groups);
  // In ascending order, every feature follows those that it is computed from.
  std::vector<std::uint32_t> features = used_features_;
  for (std::size_t feature = n_model_features_; feature < groups_by_feature.size(); ++feature)
    features.push_back(feature);
  for (const std::uint32_t feature : features) {
    const bool is_projection = feature >= n_model_features_;
    std::vector<std::uint32_t> inputs;
    if (is_projection) {
      for (const ProjectionTerm& term : shared_.projections[feature - n_model_features_])
        inputs.push_back(term.feature);
    } else if (feature >= model_.schema.n_columns) {
      const FeatureSource source = sources_.get_source(feature);
      inputs.push_back(source.first_column);
      if (source.is_pair()) inputs.push_back(source.second_column);
    }
    std::vector<std::uint32_t>& groups = groups_by_feature[feature];
    for (const std::uint32_t input : inputs)
      groups.insert(groups.end(), groups_by_feature[input].begin(), groups_by_feature[input].end());
    std::sort(groups.begin(), groups.end());
    groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
    const bool is_recomputed = is_projection || inputs.size() > 1;
    const auto replacement_index = is_recomputed
                                       ? FeatureChange::kRecomputed
                                       : static_cast<std::uint32_t>(replaced_features_.size());
    for (const std::uint32_t group : groups)
      changes_[group].push_back({feature, replacement_index});
    if (is_recomputed)
      n_recomputed_ += groups.size();
    else if (!groups.empty())
      replaced_features_.push_back(feature);
  }
  for (const std::vector<std::uint32_t>& groups : groups_by_feature) {
    feature_group_offsets_.push_back(static_cast<std::uint32_t>(feature_groups_.size()));
    feature_groups_.insert(feature_groups_.end(), groups.begin(), groups.end());
    if (groups.empty()) feature_groups_.push_back(n_groups);
  }
  feature_group_offsets_.push_back(static_cast<std::uint32_t>(feature_groups_.size()));
}

std::size_t PerturbationEvaluator::choose_block_size(std::size_t n_samples) const {
  constexpr std::size_t kMaxBlockValues = 2 << 20, kMaxBlockSize = 1024, kPreferredBlockCount = 8;
  const std::size_t values_per_row =
      used_features_.size() +
      n_variants_ * (replaced_features_.size() + n_recomputed_ + groups_.size() * n_sums_);
  const std::size_t max_rows =
      std::clamp(n_samples / kPreferredBlockCount, kBlockRows, kMaxBlockSize) / kBlockRows *
      kBlockRows;
  return std::clamp<std::size_t>(kMaxBlockValues / (values_per_row + 1), 1, max_rows);
}

bool PerturbationEvaluator::is_full_prediction_faster(const Job& job) const {
  // A full prediction would tokenize the text again for every group.
  if (!model_.schema.derived.texts.empty()) return false;
  // The Predictor evaluates trees of up to kMaxVectorizedNodes nodes with SIMD. That costs about as
  // much as an incremental traversal in which one of kColumnsPerTraversal columns is replaced.
  constexpr std::size_t kMaxVectorizedNodes = 1024, kColumnsPerTraversal = 64;
  std::size_t n_nodes = 0, n_columns = 0;
  std::size_t n_traversals = job.is_unchanged.empty() ? trees_.size() * n_variants_ : 0;
  for (const Tree& tree : trees_) n_nodes += tree.nodes.size();
  for (const std::vector<bool>& flags : job.is_unchanged)
    n_traversals += std::count(flags.begin(), flags.end(), false);
  for (const std::vector<std::uint32_t>& group : groups_) n_columns += group.size();
  // The cost counts unused features too, since every prediction creates a view of each column.
  return n_nodes <= kMaxVectorizedNodes * trees_.size() &&
         n_model_features_ * groups_.size() * n_variants_ * trees_.size() <
             kColumnsPerTraversal * n_columns * n_traversals;
}

std::vector<double> PerturbationEvaluator::run_job(const Job& job, Executor& executor) const {
  return is_full_prediction_faster(job) ? run_workers<FullPredictionWorker>(job, executor)
                                        : run_workers<IncrementalWorker>(job, executor);
}

template <class Worker>
std::vector<double> PerturbationEvaluator::run_workers(const Job& job, Executor& executor) const {
  // Blocks run in batches, which bounds the memory of their totals.
  constexpr std::size_t kMaxBatchTotals = 4 << 20;
  const std::size_t n_samples = job.examples.size(), block_size = choose_block_size(n_samples);
  const std::size_t n_blocks = ceil_divide(n_samples, block_size);
  const std::size_t batch_size =
      std::min(n_blocks, std::max(executor.n_workers(), kMaxBatchTotals / (job.n_totals + 1)));
  std::deque<Worker> workers;
  while (workers.size() < executor.n_workers()) workers.emplace_back(*this);
  std::vector<double> totals(job.n_totals), block_totals;
  for (std::size_t first_block = 0; first_block < n_blocks; first_block += batch_size) {
    const std::size_t block_count = std::min(batch_size, n_blocks - first_block);
    block_totals.assign(block_count * job.n_totals, 0);
    parallel_for(executor, block_count, [&](std::size_t i, std::size_t worker) {
      const std::size_t begin = (first_block + i) * block_size;
      workers[worker].evaluate_block(job, {begin, std::min(n_samples, begin + block_size)},
                                     block_totals.data() + i * job.n_totals,
                                     [&] { executor.check_cancelled(worker); });
    });
    for (std::size_t i = 0; i < block_totals.size(); ++i)
      totals[i % job.n_totals] += block_totals[i];
  }
  return totals;
}

Examples PerturbationEvaluator::prepare_examples(const LabelledTable& table,
                                                 Executor& executor) const {
  reader_.validate_table(table.features, "X", executor);
  Examples examples = make_examples(table, model_.class_counts(), "");
  check_offset_presence(model_.requires_offsets, table.offsets.has_value());
  if (table.offsets)
    check_offsets(*table.offsets, table.features.n_rows(), examples.rows, model_, "");
  return examples;
}

void validate_column_index(const Schema& schema, std::size_t column) {
  require(column < schema.n_columns, "there is no column ", column, "; the model has ",
          schema.n_columns, " columns");
}

}  // namespace hornbeam
