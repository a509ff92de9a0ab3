// Each engine, when forced, matches the reference predictor on every model fixture. It also does so
// if a cancellation check interrupts it with a nested prediction or with an exception.
#include <iostream>
#include <set>

#include "hornbeam/predictor.hpp"
#include "model_fixtures.hpp"
#include "util/check.hpp"

using namespace hornbeam;

namespace {

constexpr std::string_view kEngineNames[] = {"generic", "quantized", "implicit", "interleaved",
                                             "sparse"};
constexpr std::size_t kRows = 280, kNestedRows = 50;

void check_engine(const ModelFixture& fixture, const Predictor& predictor,
                  std::string_view engine_name) {
  Executor serial;
  const auto check_rows = [&](std::size_t first_row, std::size_t n_rows, Executor& executor) {
    std::vector<ColumnView> views;
    const TableView table = fixture.table.get_rows(first_row, n_rows, views);
    std::vector<double> expected(n_rows * fixture.model.n_outputs()), actual(expected.size());
    predict_raw_reference(fixture.model, table, expected.data(), serial);
    predictor.predict(table, Output::kRaw, actual.data(), executor);
    require(actual == expected, fixture.name, ": the ", engine_name,
            " engine differs from the reference on ", n_rows, " rows");
  };
  for (const std::size_t n_rows : {1, 3, 16, 64}) check_rows(0, n_rows, serial);

  Executor nesting([&] { check_rows(kRows - kNestedRows, kNestedRows, serial); });
  check_rows(0, kRows, nesting);

  std::size_t n_checks = 0;
  Executor cancelling([&] {
    if (++n_checks == 2) throw std::runtime_error("cancelled");
  });
  try {
    check_rows(0, kRows, cancelling);
  } catch (const std::runtime_error&) {
    if (n_checks != 2) throw;
  }
  check_rows(1, kRows - 1, serial);
}

}  // namespace

int main() {
  Executor serial;
  std::set<std::string_view> tested_engines;
  for_each_model_fixture(serial, [&](const ModelFixture& fixture) {
    std::vector<ColumnView> views;
    const TableView first_row = fixture.table.get_rows(0, 1, views);
    for (const std::string_view engine_name : kEngineNames) {
      const Predictor predictor = Predictor(fixture.model).force_engine(engine_name);
      if (predictor.get_engine_name(first_row) != engine_name) continue;
      check_engine(fixture, predictor, engine_name);
      tested_engines.insert(engine_name);
    }
  });
  for (const std::string_view engine_name : kEngineNames)
    require(tested_engines.count(engine_name), "no fixture ran on the ", engine_name, " engine");
  std::cout << "ok\n";
}
