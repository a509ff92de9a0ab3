// Loads a model that Python or C++ saved, and predicts rows of numbers and text one at a time,
// on several threads. It prints each row's predictions or, for a classifier, its probabilities.
#include <future>
#include <hornbeam/predictor.hpp>
#include <iomanip>
#include <iostream>

#include "tsv.hpp"

namespace hb = hornbeam;

/// A per-thread row buffer. The column views are created once; each request overwrites the values.
class Request {
 public:
  explicit Request(const hb::Schema& schema)
      : schema_(schema), numbers_(schema.n_columns), texts_(schema.n_columns) {
    for (std::size_t i = 0; i < schema.n_columns; ++i) {
      views_.push_back(is_text(i) ? hb::ColumnView::of(&texts_[i])
                                  : hb::ColumnView::of(&numbers_[i]));
      views_.back().kind = schema.kind(i);  // Times are passed as seconds.
    }
  }

  void set_field(std::size_t column, const std::string& field) {
    if (is_text(column)) {
      texts_[column] = make_text_view(field);
    } else if (const std::optional<double> number = parse_number(field)) {
      numbers_[column] = *number;
    } else {
      throw std::runtime_error("column " + schema_.label(column) + " needs a number, not " + field);
    }
  }

  hb::TableView row() const { return {1, views_}; }

 private:
  bool is_text(std::size_t column) const { return schema_.kind(column) == hb::ColumnKind::kText; }

  const hb::Schema& schema_;
  std::vector<double> numbers_;
  std::vector<std::string_view> texts_;
  std::vector<hb::ColumnView> views_;
};

/// Returns the index in `table` of each of the model's columns. The C++ API matches by position.
std::vector<std::size_t> find_columns(const hb::Schema& schema, const Tsv& table) {
  if (schema.names.empty() && table.names.size() != schema.n_columns)
    throw std::runtime_error("the model needs " + std::to_string(schema.n_columns) + " columns");
  std::vector<std::size_t> column_indices;
  for (std::size_t i = 0; i < schema.n_columns; ++i)
    column_indices.push_back(schema.names.empty() ? i : table.find_column(schema.names[i]));
  return column_indices;
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: serve MODEL < TSV");
  const auto model = std::make_shared<const hb::Model>(hb::Model::load(argv[1]));
  const hb::Predictor predictor(model);
  const Tsv table(std::cin);
  const std::vector<std::size_t> column_indices = find_columns(model->schema, table);
  const std::size_t width = predictor.width(hb::Output::kResponse);
  std::vector<double> predictions(table.rows.size() * width);

  constexpr std::size_t kThreadCount = 4;
  const auto serve_rows = [&](std::size_t first_row) {
    Request request(model->schema);
    for (std::size_t row = first_row; row < table.rows.size(); row += kThreadCount) {
      for (std::size_t i = 0; i < column_indices.size(); ++i)
        request.set_field(i, table.rows[row][column_indices[i]]);
      predictor.predict(request.row(), hb::Output::kResponse, &predictions[row * width]);
    }
  };
  std::vector<std::future<void>> threads;
  for (std::size_t i = 0; i < kThreadCount; ++i)
    threads.push_back(std::async(std::launch::async, serve_rows, i));
  for (std::future<void>& thread : threads) thread.get();

  std::cout << std::setprecision(17);
  for (std::size_t i = 0; i < predictions.size(); ++i)
    std::cout << predictions[i] << ((i + 1) % width == 0 ? '\n' : '\t');
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
