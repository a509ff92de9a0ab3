// Permutation importance: the increase in loss when the rows of a group of columns are permuted.
#include "explain/perturbation_evaluator.hpp"
#include "hornbeam/importances.hpp"
#include "predict/output/link.hpp"
#include "util/portable_math.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

/// Passes the raw scores of every group and repeat to `consume`, and returns the `n_totals` totals.
/// All groups use the same permutations, so that no group's result depends on the others.
std::vector<double> evaluate_permutations(const PerturbationEvaluator& evaluator,
                                          const PermutationJob& job, const Examples& examples,
                                          const PerturbationEvaluator::ConsumeScores& consume,
                                          std::size_t n_totals, Executor& executor) {
  require(job.n_repeats >= 1 && job.n_repeats <= kMaxRepeats, "n_repeats must be from 1 to ",
          kMaxRepeats, "; got ", job.n_repeats);
  std::vector<std::vector<std::uint32_t>> permutations(job.n_repeats);
  parallel_for(executor, job.n_repeats, [&](std::size_t repeat, std::size_t) {
    permutations[repeat] =
        make_random_permutation(examples.size(), RandomKey(job.random_state)[repeat]);
    for (std::uint32_t& index : permutations[repeat]) index = examples.rows[index];
  });
  const auto select_rows = [&](std::size_t repeat, Range samples, std::uint32_t* rows) {
    std::copy_n(&permutations[repeat][samples.begin], samples.size(), rows);
  };
  return evaluator.run_job({examples, examples.table.features, select_rows, consume, n_totals},
                           executor);
}

/// Returns the weighted loss summed over `samples` and targets. `predictions` is samples x `width`.
double compute_total_loss(PermutationMetric metric, const Examples& examples, Range samples,
                          const std::vector<std::size_t>& class_counts, const double* predictions,
                          std::size_t width) {
  constexpr double kMinProbability = 1e-15;
  std::vector<double> targets(samples.size());
  double total = 0;
  for (std::size_t target = 0; target < examples.n_targets(); ++target) {
    examples.read_targets(samples, target, targets.data());
    // `compute_loss(y, p)` receives the target value and a pointer to the target's predictions.
    const auto add_losses = [&](const auto& compute_loss) {
      for (std::size_t i = 0; i < samples.size(); ++i)
        total +=
            examples.weight(samples.begin + i) * compute_loss(targets[i], predictions + i * width);
    };
    switch (metric) {
      case PermutationMetric::kLogLoss:
        add_losses([&](double y, const double* p) {
          return -portable_log(std::max(p[static_cast<std::size_t>(y)], kMinProbability));
        });
        break;
      case PermutationMetric::kAccuracy:
        add_losses([](double y, const double* p) { return y != *p; });
        break;
      case PermutationMetric::kRmse:
        add_losses([](double y, const double* p) { return (y - *p) * (y - *p); });
        break;
      case PermutationMetric::kMae:
        add_losses([](double y, const double* p) { return std::abs(y - *p); });
        break;
    }
    predictions += metric == PermutationMetric::kLogLoss ? class_counts[target] : 1;
  }
  return total;
}

}  // namespace

std::vector<double> compute_permutation_importances(const Model& model, const PermutationJob& job,
                                                    const TableView& targets,
                                                    PermutationMetric metric, Executor& executor) {
  const std::vector<std::size_t> class_counts = model.class_counts();
  const bool is_regression = class_counts.empty();
  require(is_regression == (metric >= PermutationMetric::kRmse), "metric must be ",
          is_regression ? "'rmse' or 'mae' for regression"
                        : "'log_loss' or 'accuracy' for classification");
  require(model.prediction_type == PredictionType::kTargets,
          "the predictions of a ranking or survival model do not estimate y; pass a rank-based "
          "metric such as 'concordance' or 'ndcg'");
  const std::size_t n_targets = is_regression ? count_response_outputs(model) : class_counts.size();
  require(targets.n_columns() == n_targets, "y has ", targets.n_columns(),
          " columns, but the model predicts ", n_targets, "; for quantiles, pass a Metric");
  const PerturbationEvaluator evaluator(model, job.groups, job.n_repeats);
  const Examples examples =
      evaluator.prepare_examples({job.table, targets, job.weights, job.offsets}, executor);
  const Predictor& predictor = evaluator.predictor();
  const Output output = metric == PermutationMetric::kAccuracy ? Output::kClass : Output::kResponse;
  const std::size_t width = predictor.width(output);
  const auto store_loss = [&](std::size_t group, std::size_t repeat, Range samples,
                              const double* raw_scores, double* totals) {
    std::vector<double> predictions(samples.size() * width);
    predictor.convert_raw_scores(raw_scores, samples.size(), output, predictions.data());
    totals[group * job.n_repeats + repeat] =
        compute_total_loss(metric, examples, samples, class_counts, predictions.data(), width);
  };
  std::vector<double> losses = evaluate_permutations(
      evaluator, job, examples, store_loss, job.groups.size() * job.n_repeats + 1, executor);
  const double total_weight =
      compute_mean_weight(examples) * static_cast<double>(examples.size() * n_targets);
  for (double& loss : losses)
    loss =
        metric == PermutationMetric::kRmse ? std::sqrt(loss / total_weight) : loss / total_weight;
  const double baseline_loss = losses.back();
  losses.pop_back();
  for (double& loss : losses) loss -= baseline_loss;
  return losses;
}

void predict_permuted(const Model& model, const PermutationJob& job, double* out,
                      Executor& executor) {
  const TableView no_targets(job.table.n_rows(), 0, {}, 0);
  const PerturbationEvaluator evaluator(model, job.groups, job.n_repeats);
  const Examples examples =
      evaluator.prepare_examples({job.table, no_targets, job.weights, job.offsets}, executor);
  const Predictor& predictor = evaluator.predictor();
  const std::size_t width = predictor.width(Output::kResponse);
  const auto write_responses = [&](std::size_t group, std::size_t repeat, Range samples,
                                   const double* raw_scores, double*) {
    const std::size_t first_row =
        (group * job.n_repeats + repeat) * examples.size() + samples.begin;
    predictor.convert_raw_scores(raw_scores, samples.size(), Output::kResponse,
                                 out + first_row * width);
  };
  evaluate_permutations(evaluator, job, examples, write_responses, 0, executor);
}

}  // namespace hornbeam
