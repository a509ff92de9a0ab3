// Trains a model on a table of numbers and text, and saves it for Python or C++ to load.
// A text target trains a classifier, and a numeric target trains a regressor.
#include <fstream>
#include <hornbeam/adaboost.hpp>
#include <hornbeam/boosting.hpp>
#include <hornbeam/decision_tree.hpp>
#include <hornbeam/forest.hpp>
#include <hornbeam/threads.hpp>
#include <iostream>
#include <set>

#include "tsv.hpp"

namespace hb = hornbeam;

/// Hornbeam does not copy columns, so these values must outlive the training call.
struct ColumnValues {
  std::vector<double> numbers;
  std::vector<std::string_view> texts;
  bool is_text = false;

  ColumnValues(const Tsv& table, std::size_t column) {
    for (const auto& row : table.rows) {
      const std::optional<double> number = parse_number(row[column]);
      is_text |= !number;
      numbers.push_back(number.value_or(NAN));
      texts.push_back(make_text_view(row[column]));
    }
  }

  hb::ColumnView view() const {
    return is_text ? hb::ColumnView::of(texts.data()) : hb::ColumnView::of(numbers.data());
  }
};

/// Returns the sorted labels, and sets `target.numbers` to the index of each row's label.
std::vector<std::string> encode_labels(ColumnValues& target) {
  const std::set<std::string> distinct(target.texts.begin(), target.texts.end());
  if (distinct.count(""))
    throw std::runtime_error("the target column has an empty label; remove that row");
  const std::vector<std::string> labels(distinct.begin(), distinct.end());
  for (std::size_t row = 0; row < target.texts.size(); ++row) {
    target.numbers[row] =
        std::lower_bound(labels.begin(), labels.end(), target.texts[row]) - labels.begin();
  }
  return labels;
}

hb::Model train_model(const std::string& learner, const hb::TrainingData& data,
                      hb::Executor& executor) {
  if (learner == "tree") return hb::train_decision_tree(data, {}, executor);
  if (learner == "forest") return hb::train_forest(data, {}, executor).model;
  if (learner == "adaboost") return hb::train_adaboost(data, {}, executor).model;
  if (learner == "boosting") return hb::train_gradient_boosting(data, {}, executor).model;
  if (learner != "extra-trees")
    throw std::runtime_error("unknown learner '" + learner +
                             "'; expected tree, forest, extra-trees, adaboost or boosting");
  hb::ForestParams params;
  params.random_cuts = true;
  params.bootstrap = false;
  return hb::train_forest(data, params, executor).model;
}

int main(int argc, char** argv) try {
  if (argc != 5)
    throw std::runtime_error(
        "usage: train tree|forest|extra-trees|adaboost|boosting TSV TARGET OUT");
  std::ifstream file(argv[2]);
  const Tsv table(file);
  const std::size_t n_rows = table.rows.size(), target_index = table.find_column(argv[3]);

  std::vector<ColumnValues> values;
  for (std::size_t i = 0; i < table.names.size(); ++i) values.emplace_back(table, i);
  std::vector<hb::ColumnView> features;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i == target_index) continue;
    features.push_back(values[i].view());
    names.push_back(table.names[i]);
  }
  ColumnValues& target = values[target_index];
  std::vector<hb::ClassLabels> classes;
  if (target.is_text) classes.push_back(encode_labels(target));

  const hb::TableView targets(n_rows, hb::ColumnView::of(target.numbers.data()));
  const hb::TrainingData data{{hb::TableView(n_rows, features), targets, {}}, classes, names};
  hb::with_threads(hb::thread_count(), [&](hb::Executor& executor) {
    train_model(argv[1], data, executor).save(argv[4]);
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
