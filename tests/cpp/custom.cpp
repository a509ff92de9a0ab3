// A custom loss, metric and callback work through the public headers alone.
#include <cmath>
#include <cstdio>

#include "hornbeam/boosting.hpp"
#include "hornbeam/error.hpp"
#include "hornbeam/predictor.hpp"

using namespace hornbeam;

int main() {
  constexpr std::size_t kRows = 400;
  std::vector<double> x, y, offsets;
  for (std::size_t row = 0; row < kRows; ++row) {
    x.push_back(static_cast<double>(row * 37 % 101));
    offsets.push_back(static_cast<double>(row % 7));
    y.push_back(std::sin(x.back() / 9) + offsets.back());
  }
  const auto make_table = [](const std::vector<double>& values) {
    return TableView(kRows, ColumnView::of(values.data()));
  };
  const TrainingData data{{make_table(x), make_table(y), {}, make_table(offsets)}, {}, {}};
  Executor serial;
  const auto predict_rows = [&](const Model& model) {
    std::vector<double> values(kRows);
    Predictor(model).predict(make_table(x), make_table(offsets), Output::kResponse, values.data(),
                             serial);
    return values;
  };

  BoostingParams params;
  params.n_estimators = 12;
  const std::vector<double> expected =
      predict_rows(train_gradient_boosting(data, params, serial).model);

  params.n_estimators = 50;
  params.custom_loss = [](const ScoredRows& rows, double* gradients, double* hessians) {
    for (std::size_t i = 0; i < rows.n_rows; ++i) {
      gradients[i] = rows.scores[i] - rows.targets[i];
      hessians[i] = 1;
    }
  };
  params.metrics = {{"rmse"}, {"first", [](const ScoredRows& rows) { return rows.scores[0]; }}};
  BoostingControl control;
  control.on_round = [](const Progress& progress) { return progress.round == 12; };
  const BoostingResult result = train_gradient_boosting(data, params, serial, {}, control);
  const std::vector<double> actual = predict_rows(result.model);
  double squared_error_sum = 0;
  for (std::size_t row = 0; row < kRows; ++row) {
    if (std::abs(actual[row] - expected[row]) > 1e-6)
      return std::puts("the custom loss gives different predictions than squared error");
    squared_error_sum += (actual[row] - y[row]) * (actual[row] - y[row]);
  }
  if (std::abs(result.history[0].values.back() - std::sqrt(squared_error_sum / kRows)) > 1e-12 ||
      std::abs(result.history[1].values.back() - actual[0]) > 1e-12)
    return std::puts("the metric history does not match the predictions");

  params.custom_loss = [](const ScoredRows&, double* gradients, double*) { gradients[3] = NAN; };
  try {
    train_gradient_boosting(data, params, serial);
  } catch (const InvalidInput&) {
    std::puts("ok");
  }
}
