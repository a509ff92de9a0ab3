// Prints the instruction set in use, and then one line for each model fixture: its name, and
// digests of the model file, of the training results, and of the predictions and SHAP values. Every
// build must print the lines of tests/saved/digests.txt, on every processor and at every thread
// count.
#include <iostream>

#include "hornbeam/build_info.hpp"
#include "hornbeam/predictor.hpp"
#include "hornbeam/shap.hpp"
#include "hornbeam/threads.hpp"
#include "model_fixtures.hpp"
#include "util/digest.hpp"

using namespace hornbeam;

void print_digests(const ModelFixture& fixture) {
  const Predictor predictor(fixture.model);
  Digest output_digest;
  std::vector<ColumnView> views;
  // The batch size selects the prediction engine.
  for (const std::size_t row_count : {1, 5, 13, 299}) {
    std::vector<double> values(row_count * predictor.width(Output::kResponse));
    predictor.predict(fixture.table.get_rows(0, row_count, views), Output::kResponse,
                      values.data());
    output_digest << values;
  }
  if (fixture.model.aggregation != Aggregation::kWeightedMedian) {
    Executor serial_executor;
    const Explainer explainer(std::make_shared<Model>(fixture.model), serial_executor);
    const TableView rows = fixture.table.get_rows(0, 9, views);
    std::vector<double> values(rows.n_rows() * rows.n_columns() * fixture.model.n_outputs());
    explainer.compute_shap_values(rows, values.data(), serial_executor);
    output_digest << values;
    const TableView background = fixture.table.get_rows(0, 3, views);
    explainer.compute_shap_values(background, background, values.data(), serial_executor);
    output_digest << values;
  }
  std::cout << fixture.name << std::hex << ' ' << (Digest() << fixture.model.to_bytes()).bits()
            << ' ' << (Digest() << fixture.training_results).bits() << ' ' << output_digest.bits()
            << '\n';
}

int main() {
  std::cout << build_info().simd << '\n';
  with_threads(thread_count(), [](Executor& executor) {
    for_each_model_fixture(executor, print_digests);
    for_each_large_model_fixture(executor, print_digests);
  });
}
