#include "model_fixtures.hpp"

#include "hornbeam/adaboost.hpp"
#include "hornbeam/boosting.hpp"
#include "hornbeam/forest.hpp"

namespace hornbeam {
namespace {

using Loss = BoostingLoss;
using Target = TargetType;

struct CartCase {
  const char* name;
  Target target_type;
  void (*set_params)(CartParams&) = [](auto&) {};
};

const CartCase kCartCases[] = {
    {"gini", Target::kBinary},
    {"entropy", Target::kMulticlass, [](auto& params) { params.criterion = Criterion::kEntropy; }},
    {"squared", Target::kReal,
     [](auto& params) {
       params.max_depth = 9;
       params.ccp_alpha = 1e-3;
     }},
    {"absolute", Target::kReal,
     [](auto& params) {
       params.criterion = Criterion::kAbsoluteError;
       params.max_leaf_nodes = 20;
     }},
    {"poisson", Target::kPositive,
     [](auto& params) {
       params.criterion = Criterion::kPoisson;
       params.min_samples_leaf = 9;
     }},
    {"oblique", Target::kBinary,
     [](auto& params) {
       params.oblique = params.multiway = true;
       params.max_depth = 4;
     }},
    {"multiclass-binned", Target::kMulticlass, [](auto& params) { params.max_bins = 32; }},
};

struct BoostingCase {
  const char* name;
  Target target_type;
  Loss loss;
  void (*set_params)(BoostingParams&) = [](auto&) {};
};

void compute_squared_error_gradients(const ScoredRows& rows, double* gradients, double* hessians) {
  for (std::size_t row = 0; row < rows.n_rows; ++row) {
    gradients[row] = rows.scores[row] - rows.targets[row];
    hessians[row] = 1;
  }
}

const BoostingCase kBoostingCases[] = {
    {"binary", Target::kBinary, Loss::kLogLoss,
     [](auto& params) { params.metrics = {{"roc_auc"}}; }},
    {"squared", Target::kReal, Loss::kSquaredError},
    {"multiclass", Target::kMulticlass, Loss::kLogLoss},
    {"multiclass-vector-leaves", Target::kMulticlass, Loss::kLogLoss,
     [](auto& params) { params.vector_leaves = true; }},
    {"vector-leaves", Target::kMultiOutput, Loss::kSquaredError,
     [](auto& params) { params.vector_leaves = true; }},
    {"oblique", Target::kReal, Loss::kSquaredError, [](auto& params) { params.oblique = true; }},
    {"categorical-splits", Target::kReal, Loss::kSquaredError,
     [](auto& params) {
       params.target_statistics = false;
       params.multiway = params.growth != Growth::kSymmetric;
     }},
    {"gradient-sampling", Target::kBinary, Loss::kLogLoss,
     [](auto& params) {
       params.sampling = Sampling::kGradient;
       params.ordered = params.growth == Growth::kSymmetric;
     }},
    {"random-thresholds", Target::kReal, Loss::kSquaredError,
     [](auto& params) {
       params.random_thresholds = true;
       params.subsample = 0.7;
       params.max_features = 4;
     }},
    {"restricted-features", Target::kBinary, Loss::kLogLoss,
     [](auto& params) {
       params.interaction_cst = {{{0, 1}, {1, 2, 3}}};
       params.max_features_per_tree = 6;
       params.min_samples_leaf = 15;
       params.validation_split = ValidationSplit::kLast;
     }},
    {"absolute-monotone", Target::kReal, Loss::kAbsoluteError,
     [](auto& params) {
       params.monotonic_cst->at(0) = 1;
       params.monotonic_cst->at(2) = -1;
     }},
    {"huber-l1", Target::kReal, Loss::kHuber, [](auto& params) { params.l1_regularization = 1; }},
    {"quantiles", Target::kReal, Loss::kQuantile,
     [](auto& params) { params.quantile = {0.1, 0.5, 0.9}; }},
    {"poisson", Target::kPositive, Loss::kPoisson},
    {"gamma", Target::kPositive, Loss::kGamma},
    {"tweedie", Target::kPositive, Loss::kTweedie},
    {"normal", Target::kReal, Loss::kNormal, [](auto& params) { params.metrics = {{"rmse"}}; }},
    {"cross-entropy", Target::kFraction, Loss::kCrossEntropy},
    {"cox", Target::kRightCensored, Loss::kCox,
     [](auto& params) { params.metrics = {{"concordance"}}; }},
    {"aft-normal", Target::kIntervalCensored, Loss::kAft},
    {"aft-logistic", Target::kRightCensored, Loss::kAft,
     [](auto& params) { params.aft_distribution = AftDistribution::kLogistic; }},
    {"aft-extreme", Target::kIntervalCensored, Loss::kAft,
     [](auto& params) { params.aft_distribution = AftDistribution::kExtreme; }},
    {"lambdamart", Target::kRelevance, Loss::kLambdaMart},
    {"custom-loss", Target::kReal, Loss::kSquaredError,
     [](auto& params) {
       params.custom_loss = compute_squared_error_gradients;
       params.early_stopping = false;
     }},
};

/// Trains models on one table, and passes each to the visitor.
struct FixtureTrainer {
  std::string table_name;
  SyntheticTable table;
  bool is_weighted;
  Executor& executor;
  const FixtureVisitor& visit;

  void emit_fixture(const std::string& name, Model model, std::vector<double> results = {}) {
    visit({table_name + "/" + name, table, std::move(model), std::move(results)});
  }

  template <class Case, class Params>
  void apply_case(const Case& test_case, Params& params) const {
    test_case.set_params(params);
    params.multiway &= table.has_categories();
  }

  void train_cart_learners(const CartCase& test_case) {
    const TrainingData data = table.make_training_data(test_case.target_type, is_weighted);
    const std::string suffix = std::string("/") + test_case.name;
    ForestParams params;
    apply_case(test_case, params);
    emit_fixture("tree" + suffix, train_decision_tree(data, params, executor));

    params.n_estimators = 3;
    params.oob_importance = true;
    Forest forest = train_forest(data, params, executor);
    emit_fixture("forest" + suffix, std::move(forest.model), forest.out_of_bag.importances);
    params.random_cuts = true;
    params.bootstrap = params.oob_importance = false;
    emit_fixture("extra-trees" + suffix, train_forest(data, params, executor).model);

    AdaBoostParams adaboost_params;
    apply_case(test_case, adaboost_params);
    adaboost_params.n_estimators = 4;
    adaboost_params.max_depth = 3;
    if (test_case.target_type == Target::kPositive)
      adaboost_params.loss = AdaBoostLoss::kExponential;
    AdaBoostResult result = train_adaboost(data, adaboost_params, executor);
    emit_fixture("adaboost" + suffix, std::move(result.model), result.tree_errors);
  }

  void train_booster(const std::string& name, const TrainingData& data,
                     const BoostingParams& params) {
    BoostingResult result = train_gradient_boosting(data, params, executor);
    std::vector<double> metric_values;
    for (const MetricHistory& history : result.history)
      metric_values.insert(metric_values.end(), history.values.begin(), history.values.end());
    emit_fixture(name, std::move(result.model), metric_values);
  }

  void train_each_growth(const BoostingCase& test_case) {
    const TrainingData data = table.make_training_data(test_case.target_type, is_weighted);
    for (const auto& [prefix, growth] : {std::pair{"level-wise/", Growth::kLevelWise},
                                         {"leaf-wise/", Growth::kLeafWise},
                                         {"symmetric/", Growth::kSymmetric}}) {
      BoostingParams params;
      params.n_estimators = 3;
      params.early_stopping = true;
      params.loss = test_case.loss;
      params.growth = growth;
      params.monotonic_cst.emplace(data.training.features.n_columns());
      apply_case(test_case, params);
      train_booster(prefix + std::string(test_case.name), data, params);
    }
  }

  void train_all_cases() {
    for (const CartCase& test_case : kCartCases) train_cart_learners(test_case);
    for (const BoostingCase& test_case : kBoostingCases) train_each_growth(test_case);
  }

  void train_basic_cases() {
    for (const int index : {0, 2}) train_cart_learners(kCartCases[index]);
    for (const int index : {0, 1, 3}) train_each_growth(kBoostingCases[index]);
  }

  /// Needs a table of `TableType::kReviews`.
  void train_with_derived_features() {
    const auto select_columns = [](ConditionParams& params) {
      params.calendar_features = ColumnChoice{false, {1, 2}};
      params.text_features = ColumnChoice{false, {3}};
    };
    BoostingParams boosting_params;
    boosting_params.n_estimators = 5;
    select_columns(boosting_params);
    train_booster("leaf-wise/derived", table.make_training_data(Target::kBinary, is_weighted),
                  boosting_params);
    ForestParams forest_params;
    forest_params.n_estimators = 3;
    select_columns(forest_params);
    const TrainingData data = table.make_training_data(Target::kReal, is_weighted);
    emit_fixture("forest/derived", train_forest(data, forest_params, executor).model);
  }

  void train_defaults(const std::string& name, Target target_type, std::optional<Loss> loss = {}) {
    BoostingParams params;
    params.loss = loss;
    train_booster("defaults/" + name, table.make_training_data(target_type, is_weighted), params);
  }
};

}  // namespace

void for_each_model_fixture(Executor& executor, const FixtureVisitor& visit) {
  FixtureTrainer{"floats", {TableType::kFloats, 1000}, false, executor, visit}.train_all_cases();
  FixtureTrainer{"mixed", {TableType::kMixed, 1500}, true, executor, visit}.train_all_cases();
  FixtureTrainer{"sparse", {TableType::kSparse, 700}, false, executor, visit}.train_all_cases();
  FixtureTrainer trainer{"small", {TableType::kMixed, 300}, false, executor, visit};
  trainer.train_defaults("squared", Target::kReal);
  trainer.train_defaults("multiclass", Target::kMulticlass);
}

void for_each_large_model_fixture(Executor& executor, const FixtureVisitor& visit) {
  const auto make_trainer = [&](const char* name, TableType type, std::size_t row_count,
                                bool is_weighted = false) {
    return FixtureTrainer{name, {type, row_count}, is_weighted, executor, visit};
  };
  // With these row counts, packed histograms are flushed, and several threads work on one node.
  make_trainer("large-floats", TableType::kFloats, 12'000).train_basic_cases();
  make_trainer("large-mixed", TableType::kMixed, 40'000, true).train_basic_cases();
  make_trainer("large-sparse", TableType::kSparse, 12'000).train_basic_cases();
  make_trainer("discrete", TableType::kDiscrete, 3000).train_basic_cases();

  make_trainer("duplicates", TableType::kDuplicates, 600).train_defaults("binary", Target::kBinary);
  make_trainer("entities", TableType::kEntities, 600).train_defaults("squared", Target::kReal);
  make_trainer("time", TableType::kTimeSeries, 600).train_defaults("squared", Target::kReal);
  make_trainer("reviews", TableType::kReviews, 600).train_with_derived_features();
  FixtureTrainer trainer = make_trainer("medium", TableType::kMixed, 1200, true);
  trainer.train_defaults("binary", Target::kBinary);
  trainer.train_defaults("poisson", Target::kPositive, Loss::kPoisson);
  trainer.train_defaults("quantile", Target::kReal, Loss::kQuantile);
  trainer.train_defaults("normal", Target::kReal, Loss::kNormal);
  trainer.train_defaults("aft", Target::kIntervalCensored, Loss::kAft);
  trainer.train_defaults("lambdamart", Target::kRelevance, Loss::kLambdaMart);
}

}  // namespace hornbeam
