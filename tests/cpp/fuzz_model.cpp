// A libFuzzer target for the model reader. An input must either be rejected with InvalidInput, or
// give a model that round-trips through serialization, that every engine predicts exactly as the
// reference predictor does, and that can be explained.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "boundary_rows.hpp"
#include "hornbeam/importances.hpp"
#include "hornbeam/partial_dependence.hpp"
#include "hornbeam/shap.hpp"
#include "model/format/serialization.hpp"
#include "util/byte_stream.hpp"
#include "util/random.hpp"

using namespace hornbeam;

namespace {

constexpr std::size_t kHeaderBytes = 12, kTagBytes = 4, kChecksumBytes = 4;
/// A small input can declare so many columns and outputs that testing the model would be slow.
constexpr std::size_t kMaxElements = 2000;
constexpr std::size_t kBatchRows = 70, kSmallBatchRows = 5;

Executor serial;
const double kZero = 0;

std::optional<Model> load_with_updated_checksum(std::string_view bytes) {
  ByteWriter file;
  file.append(bytes.substr(0, bytes.size() - kChecksumBytes));
  file.write(crc32(file.bytes()));
  try {
    return Model::from_bytes(file.bytes());
  } catch (const InvalidInput&) {
    return {};
  }
}

/// Runs an `operation` that only some models support.
template <class Operation>
void ignore_invalid_input(const Operation& operation) {
  try {
    operation();
  } catch (const InvalidInput&) {
  }
}

bool has_nan(const std::vector<double>& values) {
  return std::any_of(values.begin(), values.end(), [](double x) { return std::isnan(x); });
}

std::optional<TableView> make_zero_offsets(const Model& model, std::size_t n_rows) {
  if (!model.requires_offsets) return {};
  return TableView(n_rows, model.n_outputs(), {&kZero, 0}, 0);
}

std::vector<double> predict_reference(const Model& model, const TableView& table) {
  std::vector<double> raw_scores(table.n_rows() * model.n_outputs());
  predict_raw_reference(model, table, raw_scores.data(), serial);
  return raw_scores;
}

void check_predictions(const Model& model, const Predictor& predictor, const TableView& table) {
  const auto predict = [&](Output output) {
    std::vector<double> out(table.n_rows() * predictor.width(output));
    const std::optional<TableView> offsets = make_zero_offsets(model, table.n_rows());
    offsets ? predictor.predict(table, *offsets, output, out.data(), serial)
            : predictor.predict(table, output, out.data());
    return out;
  };
  require(predict(Output::kRaw) == predict_reference(model, table), "the ",
          predictor.get_engine_name(table), " engine differs from the reference predictor");
  require(!has_nan(predict(model.classes.empty() || table.n_rows() % 2 ? Output::kResponse
                                                                       : Output::kClass)),
          "a prediction is NaN");
}

void check_leaves(const Model& model, const Predictor& predictor, const TableView& table) {
  std::vector<std::int32_t> leaves(table.n_rows() * model.trees.size());
  predictor.predict_leaves(table, leaves.data(), serial);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    require(static_cast<std::size_t>(leaves[i]) < model.trees[i % model.trees.size()].n_leaves(),
            "leaf index ", leaves[i], " is out of range");
  }
  std::vector<double> quantiles(table.n_rows() * model.n_outputs() * 3);
  ignore_invalid_input(
      [&] { predictor.predict_quantiles(table, {0, 0.4, 1}, quantiles.data(), serial); });
  require(!has_nan(quantiles), "a quantile is NaN");
}

void check_shap(const std::shared_ptr<const Model>& model, const BoundaryRows& rows) {
  const std::size_t n_columns = model->schema.n_columns, n_outputs = model->n_outputs();
  double tolerance = 1e-290;
  for (const double base : model->base_scores) tolerance += 1e-7 * std::abs(base);
  for (const Tree& tree : model->trees) {
    for (const double value : tree.leaf_values) tolerance += 1e-7 * std::abs(value);
  }
  const Explainer explainer(model, serial);
  const TableView table = rows.get_column_table(kSmallBatchRows),
                  background = rows.get_column_table(1);
  const std::vector<double> raw_scores = predict_reference(*model, table);
  std::vector<double> values(raw_scores.size() * n_columns);
  const auto check_sums = [&](const double* expected) {
    for (std::size_t i = 0; i < raw_scores.size(); ++i) {
      const std::size_t row = i / n_outputs, output = i % n_outputs;
      double sum = expected[output];
      for (std::size_t column = 0; column < n_columns; ++column)
        sum += values[(row * n_columns + column) * n_outputs + output];
      require(std::abs(sum - raw_scores[i]) <= tolerance, "SHAP values sum to ", sum, ", expected ",
              raw_scores[i]);
    }
  };
  explainer.compute_shap_values(table, values.data(), serial);
  check_sums(explainer.expected_values().data());
  explainer.compute_shap_values(table, background, values.data(), serial);
  check_sums(raw_scores.data());
  if (n_columns * n_columns * n_outputs > kMaxElements) return;
  values.resize(n_columns * n_columns * n_outputs);
  explainer.compute_interaction_values(background, values.data(), serial);
  require(!has_nan(values), "an interaction is NaN");
}

void check_inspection(const Model& model, const Predictor& predictor, const TableView& table) {
  compute_split_importances(model);
  const Grid grid{{0, {table.column(0), table.n_rows(), {}}}};
  const std::optional<TableView> offsets = make_zero_offsets(model, table.n_rows());
  require(!has_nan(compute_partial_dependence(model, {table, grid, Output::kRaw, {}, offsets},
                                              nullptr, serial)),
          "a partial dependence is NaN");
  ignore_invalid_input([&] { compute_recursive_partial_dependence(model, grid, serial); });
  const PermutationJob permutation_job{table,  {{0}, {model.schema.n_columns - 1}}, 1, 0, {},
                                       offsets};
  std::vector<double> permuted_predictions(3 * table.n_rows() * predictor.width(Output::kResponse));
  predict_permuted(model, permutation_job, permuted_predictions.data(), serial);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < kChecksumBytes) return 0;
  std::optional<Model> loaded =
      load_with_updated_checksum({reinterpret_cast<const char*>(data), size});
  if (!loaded) return 0;
  const std::string saved = loaded->to_bytes();
  require(Model::from_bytes(saved).to_bytes() == saved, "saving changes the model");
  if (loaded->schema.n_columns * loaded->n_outputs() > kMaxElements) return 0;

  const auto model = std::make_shared<const Model>(std::move(*loaded));
  const Predictor predictor(model);
  const BoundaryRows rows(*model, kBatchRows);
  for (const std::size_t n_rows : {std::size_t{1}, 2 * kSmallBatchRows + 1, kBatchRows}) {
    for (const TableView& table : rows.get_all_layouts(n_rows))
      check_predictions(*model, predictor, table);
  }
  for (const char* engine_name : {"generic", "quantized", "implicit", "interleaved", "sparse"}) {
    const Predictor forced_predictor = predictor.force_engine(engine_name);
    for (const TableView& table : rows.get_all_layouts(kSmallBatchRows))
      check_predictions(*model, forced_predictor, table);
  }
  check_leaves(*model, predictor, rows.get_column_table(kSmallBatchRows));
  if (model->aggregation != Aggregation::kWeightedMedian) check_shap(model, rows);
  check_inspection(*model, predictor, rows.get_column_table(kSmallBatchRows));
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

/// Usually mutates one section and updates its length field. Otherwise the reader would reject
/// max_size insertions before parsing them.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const RandomKey key(seed);
  std::vector<std::string_view> bodies;
  ignore_invalid_input([&] {
    ByteReader reader(file.substr(0, size - kChecksumBytes));
    for (reader.read_bytes(kHeaderBytes); !reader.at_end();) {
      reader.read_bytes(kTagBytes);
      const std::string_view body = reader.read_bytes(reader.read<std::uint64_t>());
      // Long sections are selected four times as often.
      if (!body.empty()) bodies.insert(bodies.end(), body.size() > 100 ? 4 : 1, body);
    }
  });
  if (bodies.empty() || size > max_size || key[0].draw_below(16) == 0)
    return LLVMFuzzerMutate(data, size, max_size);
  const std::string_view body = bodies[key[1].draw_below(bodies.size())];
  const auto start = static_cast<std::size_t>(body.data() - file.data());
  const std::string suffix(file.substr(start + body.size()));
  const std::uint64_t length =
      LLVMFuzzerMutate(data + start, body.size(), max_size - start - suffix.size());
  std::memcpy(data + start - sizeof length, &length, sizeof length);
  std::memcpy(data + start + length, suffix.data(), suffix.size());
  return start + length + suffix.size();
}
