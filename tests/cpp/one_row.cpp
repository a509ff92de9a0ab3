// Single-row predictions from concurrent threads equal the batch prediction. After a thread has
// predicted one row with a compiled engine, further rows allocate no memory.
#include <future>
#include <iostream>

#include "allocation_hooks.hpp"
#include "hornbeam/predictor.hpp"
#include "model_fixtures.hpp"
#include "util/check.hpp"

using namespace hornbeam;

namespace {

thread_local std::size_t n_allocations = 0;

constexpr std::size_t kRows = 200, kThreads = 4;

std::size_t count_allocations(const ModelFixture& fixture, const Predictor& predictor,
                              Output output, std::size_t first_row,
                              std::vector<double>& predictions) {
  const std::size_t width = predictor.width(output);
  std::vector<ColumnView> views;
  const auto predict_row = [&](std::size_t row) {
    predictor.predict(fixture.table.get_rows(row, 1, views), output, &predictions[row * width]);
  };
  const std::size_t count_before_warm_up = n_allocations;
  predict_row(first_row);
  // The engine for a sparse row depends on its density, so all rows are needed for the warm-up.
  for (std::size_t row = 0; fixture.table.is_sparse() && row < kRows; ++row) predict_row(row);
  const std::size_t count_after_warm_up = n_allocations;
  require(count_after_warm_up > count_before_warm_up, "allocations are not being counted");
  for (std::size_t row = 0; row < kRows; ++row) predict_row(row);
  return n_allocations - count_after_warm_up;
}

void check_single_rows(const ModelFixture& fixture, Output output) {
  const Predictor predictor(fixture.model);
  std::vector<ColumnView> views;
  std::vector<double> expected(kRows * predictor.width(output));
  Predictor(fixture.model)
      .predict(fixture.table.get_rows(0, kRows, views), output, expected.data());

  // In the first pass, the threads compile the engines concurrently.
  for (const bool is_compiled : {false, true}) {
    const auto run_thread = [&](std::size_t thread_index) {
      std::vector<double> predictions(expected.size());
      const std::size_t allocation_count =
          count_allocations(fixture, predictor, output, thread_index, predictions);
      require(predictions == expected, fixture.name, ": single rows differ from the batch");
      require(allocation_count == 0 || !is_compiled, fixture.name, ": expected 0 allocations, got ",
              allocation_count);
    };
    std::vector<std::future<void>> threads;
    for (std::size_t i = 0; i < kThreads; ++i)
      threads.push_back(std::async(std::launch::async, run_thread, i));
    for (std::future<void>& thread : threads) thread.get();
  }
}

}  // namespace

void before_allocation() { ++n_allocations; }

int main() {
  Executor serial;
  for_each_model_fixture(serial, [](const ModelFixture& fixture) {
    check_single_rows(fixture, fixture.model.classes.empty() ? Output::kRaw : Output::kClass);
    check_single_rows(fixture, Output::kResponse);
  });
  std::cout << "ok\n";
}
