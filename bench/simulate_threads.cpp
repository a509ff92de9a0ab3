// Estimates the speed-up on many threads, on a machine that has few cores. A simulated executor
// runs the tasks one at a time, and assigns each duration to the worker that would be idle first.
// The simulation ignores memory bandwidth, so its speed-ups are upper bounds.
//
//   simulate_threads [WORKERS [JOB...]]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <random>
#include <set>

#include "hornbeam/adaboost.hpp"
#include "hornbeam/boosting.hpp"
#include "hornbeam/forest.hpp"
#include "hornbeam/predictor.hpp"

namespace hb = hornbeam;

namespace {

template <class Work>
double measure_seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class SimulatedExecutor final : public hb::Executor {
 public:
  explicit SimulatedExecutor(std::size_t n_workers) : busy_seconds_(n_workers) {}

  std::size_t n_workers() const override { return busy_seconds_.size(); }

  void run(std::size_t n_tasks, const Task& task) override {
    if (n_tasks <= 1) return Executor::run(n_tasks, task);
    std::fill(busy_seconds_.begin(), busy_seconds_.end(), 0.0);
    task_seconds += measure_seconds([&] {
      for (std::size_t index = 0; index < n_tasks; ++index) {
        const auto worker = std::min_element(busy_seconds_.begin(), busy_seconds_.end());
        *worker += measure_seconds([&] { task(index, worker - busy_seconds_.begin()); });
      }
    });
    parallel_seconds +=
        *std::max_element(busy_seconds_.begin(), busy_seconds_.end()) + kForkJoinSeconds;
  }

  double task_seconds = 0;      ///< The total duration of the parallel tasks.
  double parallel_seconds = 0;  ///< Their simulated duration on all workers.

 private:
  static constexpr double kForkJoinSeconds = 2e-6;

  std::vector<double> busy_seconds_;
};

constexpr std::size_t kRows = 1'000'000, kColumns = 28;

struct SyntheticTable {
  std::vector<float> features, labels, values;

  SyntheticTable() : features(kRows * kColumns) {
    std::mt19937 random;
    std::normal_distribution<float> normal;
    for (float& value : features) value = normal(random);
    for (const float* x = features.data(); values.size() < kRows; x += kColumns) {
      float signal = normal(random);
      for (std::size_t j = 0; j + 2 < kColumns; j += 3)
        signal += 0.4f * (std::sin(2 * x[j]) + x[j + 1] * x[j + 2] + x[j + 1]);
      values.push_back(std::exp(signal / 4));
      labels.push_back(signal > 0);
    }
  }

  hb::TrainingData make_training_data(std::size_t n_rows, bool has_classes = true) const {
    const hb::TableView targets(n_rows, hb::ColumnView::of((has_classes ? labels : values).data()));
    hb::TrainingData data{
        {hb::TableView::row_major(features.data(), n_rows, kColumns), targets, {}}, {}, {}};
    if (has_classes) data.classes.emplace_back(std::vector<std::string>{"no", "yes"});
    return data;
  }
};

using Job = std::function<void(hb::Executor&)>;

Job make_boosting_job(hb::TrainingData data, hb::Growth growth,
                      std::optional<hb::BoostingLoss> loss = {}) {
  hb::BoostingParams params;
  params.n_estimators = 100;
  params.growth = growth;
  params.loss = loss;
  if (growth == hb::Growth::kLeafWise) {
    params.max_leaf_nodes = 255;
  } else {
    params.max_depth = growth == hb::Growth::kSymmetric ? 6 : 8;
  }
  return [=](hb::Executor& executor) { hb::train_gradient_boosting(data, params, executor); };
}

}  // namespace

int main(int n_arguments, char** arguments) {
  const std::size_t n_workers = n_arguments > 1 ? std::stoul(arguments[1]) : 32;
  const std::set<std::string> requested_jobs(arguments + std::min(2, n_arguments),
                                             arguments + n_arguments);
  const SyntheticTable table;
  const hb::TrainingData all = table.make_training_data(kRows),
                         tenth = table.make_training_data(kRows / 10);
  hb::Executor serial;
  const hb::Predictor predictor(hb::train_forest(table.make_training_data(2000), {}, serial).model);
  std::vector<double> out(2 * kRows);
  using hb::BoostingLoss, hb::Growth;
  const std::pair<std::string, Job> jobs[] = {
      {"level_wise", make_boosting_job(all, Growth::kLevelWise)},
      {"leaf_wise", make_boosting_job(all, Growth::kLeafWise)},
      {"symmetric", make_boosting_job(all, Growth::kSymmetric)},
      {"absolute_error", make_boosting_job(table.make_training_data(kRows, false),
                                           Growth::kLevelWise, BoostingLoss::kAbsoluteError)},
      {"cox", make_boosting_job(table.make_training_data(kRows, false), Growth::kLevelWise,
                                BoostingLoss::kCox)},
      {"defaults", [&](auto& executor) { hb::train_gradient_boosting(tenth, {}, executor); }},
      {"forest", [&](auto& executor) { hb::train_forest(tenth, {}, executor); }},
      {"tree", [&](auto& executor) { hb::train_decision_tree(all, {}, executor); }},
      {"adaboost", [&](auto& executor) { hb::train_adaboost(tenth, {}, executor); }},
      {"predict",
       [&](auto& executor) {
         predictor.predict(all.training.features, hb::Output::kResponse, out.data(), executor);
       }},
  };
  std::printf("| Job | One thread, s | Serial fraction | Speed-up on %zu |\n", n_workers);
  std::printf("| --- | --- | --- | --- |\n");
  for (const auto& job : jobs) {
    if (!requested_jobs.empty() && !requested_jobs.count(job.first)) continue;
    SimulatedExecutor executor(n_workers);
    const double single_thread_seconds = measure_seconds([&] { job.second(serial); });
    const double serial_seconds =
        measure_seconds([&] { job.second(executor); }) - executor.task_seconds;
    std::printf("| %s | %.2f | %.1f%% | %.1f |\n", job.first.c_str(), single_thread_seconds,
                100 * serial_seconds / single_thread_seconds,
                single_thread_seconds / (serial_seconds + executor.parallel_seconds));
    std::fflush(stdout);
  }
}
