// Implements Explainer: selects the SHAP algorithm, and distributes blocks of rows over the
// threads. The result for a row does not depend on the block that contains it.
#include <deque>

#include "explain/shap/interventional/hybrid_shap.hpp"
#include "explain/shap/interventional/pair_shap.hpp"
#include "explain/shap/path_dependent/path_shap.hpp"
#include "hornbeam/shap.hpp"
#include "util/check.hpp"
#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// The maximum number of doubles of working memory per block. A single row may exceed it.
constexpr std::size_t kMaxBlockValues = 4 << 20;

std::size_t choose_block_size(std::size_t n_rows, std::size_t max_rows, std::size_t values_per_row,
                              const Executor& executor) {
  const std::size_t rows_per_worker =
      ceil_divide(n_rows, executor.n_workers() * FeatureArrays::kPadding) * FeatureArrays::kPadding;
  return std::max<std::size_t>(
      1, std::min({max_rows, rows_per_worker, kMaxBlockValues / (values_per_row + 1)}));
}

/// The state of one thread.
struct alignas(64) ShapWorkspace {
  ShapWorkspace(const ShapModel& model, bool has_interactions)
      : block(model), accumulator(model, has_interactions) {}

  ShapBlock block;
  AttributionAccumulator accumulator;
  ShapScratch scratch;
};

std::deque<ShapWorkspace> make_workspaces(const ShapModel& model, bool has_interactions,
                                          const Executor& executor) {
  std::deque<ShapWorkspace> workspaces;
  while (workspaces.size() < executor.n_workers()) workspaces.emplace_back(model, has_interactions);
  return workspaces;
}

/// Loads each block of `rows` into a workspace, and calls `process(workspace, block_rows,
/// check_cancelled)`.
template <class Process>
void for_each_row_block(std::deque<ShapWorkspace>& workspaces, const TableView& table, Range rows,
                        std::size_t block_size, Executor& executor, const Process& process) {
  parallel_for_blocks(executor, rows.size(), block_size, [&](Range offsets, std::size_t worker) {
    ShapWorkspace& workspace = workspaces[worker];
    const Range block_rows{rows.begin + offsets.begin, rows.begin + offsets.end};
    workspace.block.read_rows(table, block_rows);
    workspace.accumulator.start_block(workspace.block);
    process(workspace, block_rows, [&] { executor.check_cancelled(worker); });
  });
}

/// Computes path-dependent values for the rows of one table.
class PathDependentJob {
 public:
  PathDependentJob(const ShapModel& model, const TableView& table, bool has_interactions,
                   Executor& executor)
      : table_(table),
        executor_(executor),
        path_shap_(model, has_interactions, table.n_rows(), executor),
        workspaces_(make_workspaces(model, has_interactions, executor)),
        values_per_row_(path_shap_.max_values_per_row() +
                        AttributionAccumulator::count_values_per_row(model, has_interactions)) {
    model.reader.validate_table(table, "X", executor);
  }

  /// Calls `consume(accumulator, block_rows)` with the result of each block of `rows`.
  template <class Consume>
  void explain_rows(Range rows, const Consume& consume) {
    const auto explain_block = [&](ShapWorkspace& workspace, Range block_rows,
                                   const CancellationCheck& check_cancelled) {
      path_shap_.add_contributions(workspace.block, workspace.scratch, workspace.accumulator,
                                   check_cancelled);
      workspace.accumulator.divide_composites();
      consume(workspace.accumulator, block_rows);
    };
    const std::size_t block_size =
        choose_block_size(rows.size(), kRowsPerMask, values_per_row_, executor_);
    for_each_row_block(workspaces_, table_, rows, block_size, executor_, explain_block);
  }

 private:
  const TableView& table_;
  Executor& executor_;
  const PathShap path_shap_;
  std::deque<ShapWorkspace> workspaces_;
  const std::size_t values_per_row_;
};

/// Returns whether the tree traversals cannot compute the model's interventional values.
bool needs_hybrid_rows(const ShapModel& model) {
  return std::any_of(model.trees.begin(), model.trees.end(), [&](const BinarizedTree& tree) {
    return has_multi_column_split(model, tree) &&
           (!tree.source->projections.empty() || tree.n_levels > kMaxPairTreeLevels);
  });
}

/// Writes the interventional values of the trees whose splits each read one column.
void compute_single_column_shap(const ShapModel& model, const TableView& table,
                                const TableView& background, double* out, Executor& executor) {
  // Larger blocks amortize the work per background row and per pattern. Smaller ones fit the cache.
  constexpr std::size_t kPreferredBlockSize = 2048;
  ShapBlock background_block(model);
  background_block.read_rows(background, {0, background.n_rows()});
  const auto explain_block = [&](ShapWorkspace& workspace, Range rows,
                                 const CancellationCheck& check_cancelled) {
    for (const BinarizedTree& tree : model.trees) {
      if (tree.nodes.empty() || has_multi_column_split(model, tree)) continue;
      const std::size_t size =
          tree.players.size() * tree.source->n_outputs * workspace.block.stride();
      double* contributions = ensure_size(workspace.scratch.contributions, size);
      std::fill_n(contributions, size, 0);
      get_kernels<BackgroundKernels>().add_contributions(tree, workspace.block, background_block,
                                                         check_cancelled, contributions);
      for (std::size_t i = 0; i < size; ++i)
        contributions[i] /= static_cast<double>(background_block.n_rows());
      workspace.accumulator.add_tree(*tree.source, list_diagonal_pairs(tree), contributions);
    }
    workspace.accumulator.write_rows(rows.begin, out);
  };

  std::size_t max_tree_values = 0;
  for (const BinarizedTree& tree : model.trees)
    max_tree_values = std::max(max_tree_values, tree.players.size() * tree.source->n_outputs);
  const std::size_t max_block_size = choose_block_size(
      table.n_rows(), std::max(kPreferredBlockSize, background.n_rows()),
      max_tree_values + AttributionAccumulator::count_values_per_row(model, false), executor);
  // The block count is a multiple of the worker count, to balance the load.
  const std::size_t n_workers = executor.n_workers();
  const std::size_t n_blocks =
      n_workers * ceil_divide(table.n_rows() + 1, max_block_size * n_workers + 1);
  const std::size_t block_size = std::max<std::size_t>(1, ceil_divide(table.n_rows(), n_blocks));
  std::deque<ShapWorkspace> workspaces = make_workspaces(model, false, executor);
  for_each_row_block(workspaces, table, {0, table.n_rows()}, block_size, executor, explain_block);
}

void compute_path_dependent_shap(const ShapModel& model, const TableView& table,
                                 bool has_interactions, double* out, Executor& executor) {
  PathDependentJob(model, table, has_interactions, executor)
      .explain_rows({0, table.n_rows()}, [&](const AttributionAccumulator& result, Range rows) {
        result.write_rows(rows.begin, out);
      });
}

}  // namespace

Explainer::Explainer(std::shared_ptr<const Model> model, Executor& executor)
    : shap_model_(std::make_shared<ShapModel>(std::move(model), executor)) {}

const std::vector<double>& Explainer::expected_values() const {
  return shap_model_->expected_values;
}

void Explainer::compute_shap_values(const TableView& table, double* out, Executor& executor) const {
  compute_path_dependent_shap(*shap_model_, table, false, out, executor);
}

void Explainer::compute_shap_values(const TableView& table, const TableView& background,
                                    double* out, Executor& executor) const {
  const ShapModel& model = *shap_model_;
  model.reader.validate_table(table, "X", executor);
  model.reader.validate_table(background, "background", executor);
  require(background.n_rows() > 0, "background has no rows; pass at least one");
  require(background.n_rows() <= INT32_MAX, "background must have at most ", INT32_MAX,
          " rows; got ", background.n_rows());
  if (needs_hybrid_rows(model)) return compute_hybrid_shap(model, table, background, out, executor);
  compute_single_column_shap(model, table, background, out, executor);
  add_pair_shap(model, table, background, out, executor);
}

void Explainer::compute_interaction_values(const TableView& table, double* out,
                                           Executor& executor) const {
  compute_path_dependent_shap(*shap_model_, table, true, out, executor);
}

std::vector<double> Explainer::compute_mean_absolute_values(const TableView& table,
                                                            Executor& executor) const {
  const ShapModel& model = *shap_model_;
  require(table.n_rows() > 0, "X has no rows; pass at least one");
  PathDependentJob job(model, table, false, executor);
  // Each batch is summed in row order, so that the result does not depend on the thread count.
  const std::size_t batch_size = std::max(kRowsPerMask, kMaxBlockValues / (model.n_columns + 1));
  std::vector<double> magnitudes, means(table.n_columns());
  for (std::size_t first_row = 0; first_row < table.n_rows(); first_row += batch_size) {
    const std::size_t n_rows = std::min(batch_size, table.n_rows() - first_row);
    magnitudes.assign(model.n_columns * n_rows, 0);
    const auto add_magnitudes = [&](const AttributionAccumulator& result, Range rows) {
      for (std::size_t player = 0; player < model.n_columns; ++player) {
        double* out = &magnitudes[player * n_rows + rows.begin - first_row];
        for (std::size_t k = 0; k < model.n_outputs(); ++k) {
          const double* values = result.get_totals(player, k);
          for (std::size_t row = 0; row < rows.size(); ++row) out[row] += std::abs(values[row]);
        }
      }
    };
    job.explain_rows({first_row, first_row + n_rows}, add_magnitudes);
    for (std::size_t player = 0; player < model.n_columns; ++player) {
      means[model.features[player]] += sum_unrolled<double>(
          n_rows, [&](std::size_t row) { return magnitudes[player * n_rows + row]; });
    }
  }
  for (double& mean : means) mean *= model.tree_weight / static_cast<double>(table.n_rows());
  return means;
}

}  // namespace hornbeam
