#include "explain/shap/interventional/hybrid_shap.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "explain/shap/interventional/shapley_weight.hpp"
#include "hornbeam/predictor.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

/// All hybrids are predicted up to this count for each background row, or up to the total for all.
constexpr std::size_t kMaxEnumeratedRows = 256, kMaxTotalEnumeratedRows = 1 << 15;

/// The limit on a row's expected L1 error, relative to the L1 norm of its values. It leaves a
/// margin below the documented 2% for the error's own variation.
constexpr double kRelativeTolerance = 0.0125;
/// Fewer samples do not estimate their variance reliably, and the maximum bounds the time.
constexpr std::size_t kMinSampleCount = 32, kMaxSampleCount = 1 << 16;
/// The mean absolute value of a standard normal variable.
constexpr double kMeanAbsoluteNormal = 0.8;

/// Returns a model that takes category indices and derived features, as a ShapBlock holds them,
/// instead of raw values.
std::shared_ptr<const Model> make_hybrid_model(const std::shared_ptr<const Model>& source) {
  if (source->schema.kinds.empty() && source->schema.vocabularies.empty() &&
      source->schema.derived.empty() && !source->requires_offsets)
    return source;
  const auto model = std::make_shared<Model>(*source);
  model->requires_offsets = false;
  convert_derived_to_columns(model->schema);
  model->schema.kinds.clear();
  for (auto& [column, vocabulary] : model->schema.vocabularies) {
    std::vector<double> indices(vocabulary.size());
    std::iota(indices.begin(), indices.end(), 1.0);
    vocabulary = {std::move(indices), UnknownCategoryPolicy::kMissing};
  }
  return model;
}

/// An input of the ShapModel that is a column of the hybrid model.
struct HybridInput {
  FeatureSource source;
  std::uint32_t first_player, second_player;  ///< The players of the columns of `source`.
};

/// Returns the used columns and then the used derived features, in the order of `model.features`.
std::vector<HybridInput> list_hybrid_inputs(const ShapModel& model) {
  const FeatureSources sources(model.source->schema);
  std::vector<HybridInput> inputs;
  for (const std::uint32_t feature : model.features) {
    const FeatureSource source = sources.get_source(feature);
    if (source.encoding) break;
    inputs.push_back({source, model.input_indices[source.first_column],
                      model.input_indices[source.second_column]});
  }
  return inputs;
}

/// Collects hybrid rows, and predicts them in batches.
class HybridBatch {
 public:
  HybridBatch(const ShapModel& model, const std::vector<HybridInput>& inputs,
              const Predictor& predictor, Executor& executor)
      : model_(model),
        inputs_(inputs),
        predictor_(predictor),
        executor_(executor),
        values_(inputs.size() * kStride),
        views_(model.source->schema.n_unencoded_features(), make_all_missing_view()) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      views_[model.features[i]] = ColumnView::of(&values_[i * kStride]);
  }

  const std::vector<HybridInput>& inputs() const { return inputs_; }

  /// Appends `row_count` rows. `fill_input(input_index, rows, out)` writes a range of them, for
  /// each input except the time differences, which are computed from the hybrid's own timestamps.
  template <class FillInput>
  void append_rows(std::size_t row_count, const FillInput& fill_input) {
    for (std::size_t first = 0; first < row_count;) {
      const Range rows{first, std::min(row_count, first + kCapacity - pending_count_)};
      const auto get_values = [&](std::size_t i) { return &values_[i * kStride + pending_count_]; };
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        const HybridInput input = inputs_[i];
        double* out = get_values(i);
        if (!input.source.is_pair()) {
          fill_input(i, rows, out);
          continue;
        }
        const double* starts = get_values(input.first_player);
        const double* ends = get_values(input.second_player);
        for (std::size_t row = 0; row < rows.size(); ++row)
          out[row] = compute_time_difference(starts[row], ends[row]);
      }
      pending_count_ += rows.size();
      first = rows.end;
      if (pending_count_ == kCapacity) predict_pending_rows();
    }
  }

  /// Returns whether the caller should collect the scores now, to bound their memory.
  bool should_collect() const { return scores_.size() >= kMinCollectedRows * model_.n_outputs(); }

  /// Returns rows x outputs for all the rows appended since the last call.
  std::vector<double> collect_scores() {
    if (pending_count_ > 0) predict_pending_rows();
    return std::exchange(scores_, {});
  }

 private:
  /// The padding keeps the same rows of many columns out of one cache set.
  static constexpr std::size_t kCapacity = 1024, kStride = kCapacity + 8;
  static constexpr std::size_t kMinCollectedRows = 4 * kCapacity;

  void predict_pending_rows() {
    const std::size_t start = scores_.size();
    scores_.resize(start + pending_count_ * model_.n_outputs());
    predictor_.predict({std::exchange(pending_count_, 0), views_}, Output::kRaw, &scores_[start],
                       executor_);
  }

  const ShapModel& model_;
  const std::vector<HybridInput>& inputs_;
  const Predictor& predictor_;
  Executor& executor_;
  Buffer<double> values_;
  std::vector<ColumnView> views_;
  std::size_t pending_count_ = 0;
  std::vector<double> scores_;
};

/// Explains one row. Every array of SHAP values is columns x outputs.
class RowExplainer {
 public:
  /// `row` is a block that holds only the explained row.
  RowExplainer(const ShapModel& model, const ShapBlock& row, const ShapBlock& background,
               HybridBatch& batch)
      : column_count_(model.n_columns),
        output_count_(model.n_outputs()),
        row_(row),
        background_(background),
        batch_(batch),
        exact_values_(column_count_ * output_count_),
        sampled_sums_(exact_values_.size()),
        variance_sums_(exact_values_.size()),
        positions_(column_count_) {}

  std::vector<double> compute_values() {
    const std::size_t max_enumerated_rows =
        std::max(kMaxEnumeratedRows, kMaxTotalEnumeratedRows / background_.n_rows());
    std::vector<Game> games;
    for (std::size_t index = 0; index < background_.n_rows(); ++index) {
      Game game = make_game(index);
      const std::size_t size = game.columns.size();
      if (size >= 32 || std::size_t{1} << size > max_enumerated_rows) {
        sampled_rows_.push_back(index);
        continue;
      }
      // The index of a hybrid is its coalition, with a bit for each column of the game.
      append_hybrids(game, std::size_t{1} << size, [](std::size_t position, std::size_t coalition) {
        return coalition >> position & 1;
      });
      games.push_back(std::move(game));
      if (batch_.should_collect()) add_exact_values(std::exchange(games, {}));
    }
    add_exact_values(games);
    while (!sampled_rows_.empty() && !has_converged()) run_sampling_rounds();
    std::vector<double> values(exact_values_.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = estimate_value(i);
    return values;
  }

 private:
  /// The explained row against one background row. Columns in which they agree are null players.
  struct Game {
    std::size_t background_row;
    std::vector<std::uint32_t> columns;
  };

  Game make_game(std::size_t background_row) const {
    Game game{background_row, {}};
    // Two texts of the same category, such as two rare ones, can differ in their derived features.
    std::vector<bool> differs(column_count_);
    for (std::size_t i = 0; i < batch_.inputs().size(); ++i) {
      const HybridInput& input = batch_.inputs()[i];
      if (input.source.is_pair()) continue;
      const double first = row_.get_input(i)[0];
      const double second = background_.get_input(i)[background_row];
      if (first != second && !(std::isnan(first) && std::isnan(second)))
        differs[input.first_player] = true;
    }
    for (std::uint32_t column = 0; column < column_count_; ++column) {
      if (differs[column]) game.columns.push_back(column);
    }
    return game;
  }

  /// `is_present(position, index)` says whether hybrid `index` takes the column at that position of
  /// the game from the explained row.
  template <class IsPresent>
  void append_hybrids(const Game& game, std::size_t row_count, const IsPresent& is_present) {
    std::fill(positions_.begin(), positions_.end(), 0);
    for (std::uint32_t i = 0; i < game.columns.size(); ++i) positions_[game.columns[i]] = i;
    batch_.append_rows(row_count, [&](std::size_t input_index, Range rows, double* out) {
      const double present = row_.get_input(input_index)[0];
      const double absent = background_.get_input(input_index)[game.background_row];
      const std::size_t position = positions_[batch_.inputs()[input_index].first_player];
      for (std::size_t index = rows.begin; index < rows.end; ++index)
        *out++ = is_present(position, index) ? present : absent;
    });
  }

  void add_exact_values(const std::vector<Game>& games) {
    const std::vector<double> all_scores = batch_.collect_scores();
    const double* scores = all_scores.data();
    for (const Game& game : games) {
      const std::size_t size = game.columns.size(), coalition_count = std::size_t{1} << size;
      for (std::size_t coalition = 1; coalition < coalition_count; ++coalition) {
        const std::size_t present_count = __builtin_popcountll(coalition);
        const double weight = get_shapley_weight(present_count, size - present_count);
        const double* with_column = scores + coalition * output_count_;
        for (std::size_t bits = coalition; bits != 0; bits &= bits - 1) {
          const std::size_t position = __builtin_ctzll(bits);
          const double* without_column = with_column - (output_count_ << position);
          double* out = &exact_values_[game.columns[position] * output_count_];
          for (std::size_t k = 0; k < output_count_; ++k)
            out[k] += weight * (with_column[k] - without_column[k]);
        }
      }
      scores += coalition_count * output_count_;
    }
  }

  /// A cycle switches the columns to the explained row's values one by one, in the game's order,
  /// and then back in the same order. That evaluates a permutation and its reverse, whose mean is
  /// exact for interactions of up to two columns.
  void append_cycle(const Game& game) {
    const std::size_t size = game.columns.size();
    append_hybrids(game, 2 * size, [size](std::size_t position, std::size_t index) {
      return position < index && index <= position + size;
    });
  }

  /// Writes the mean marginal contribution of each column of `game` to `out`, and returns the
  /// scores of the next cycle.
  const double* read_cycle(const Game& game, const double* scores, std::vector<double>& out) const {
    const std::size_t size = game.columns.size();
    for (std::size_t position = 0; position < size; ++position) {
      const double* before_addition = scores + position * output_count_;
      const double* before_removal = scores + (position + size) * output_count_;
      const double* after_removal = position + 1 < size ? before_removal + output_count_ : scores;
      for (std::size_t k = 0; k < output_count_; ++k) {
        out[game.columns[position] * output_count_ + k] =
            (before_addition[output_count_ + k] - before_addition[k]) / 2 +
            (before_removal[k] - after_removal[k]) / 2;
      }
    }
    return scores + 2 * size * output_count_;
  }

  /// A round takes one sample for each sampled background row. So the values add up after any
  /// round, and the differences between background rows add no variance. A sample is two
  /// independent cycles, whose difference estimates its variance.
  void run_sampling_rounds() {
    std::vector<Game> games;
    for (std::size_t round = ceil_divide(kMinSampleCount, sampled_rows_.size()); round > 0;
         --round) {
      for (const std::size_t background_row : sampled_rows_) {
        const Game game = make_game(background_row);
        for (const std::uint64_t cycle : {0, 1}) {
          const RandomKey key = RandomKey()[round_count_][background_row][cycle];
          Game& permuted = games.emplace_back(
              Game{background_row, make_random_permutation(game.columns.size(), key)});
          for (std::uint32_t& column : permuted.columns) column = game.columns[column];
          append_cycle(permuted);
        }
        if (batch_.should_collect()) add_samples(std::exchange(games, {}));
      }
      ++round_count_;
    }
    add_samples(games);
  }

  void add_samples(const std::vector<Game>& games) {
    const std::vector<double> all_scores = batch_.collect_scores();
    const double* scores = all_scores.data();
    std::vector<double> first(sampled_sums_.size()), second(first.size());
    for (std::size_t index = 0; index < games.size(); index += 2) {
      scores = read_cycle(games[index + 1], read_cycle(games[index], scores, first), second);
      for (const std::size_t column : games[index].columns) {
        for (std::size_t i = column * output_count_; i < (column + 1) * output_count_; ++i) {
          sampled_sums_[i] += (first[i] + second[i]) / 2;
          variance_sums_[i] += (first[i] - second[i]) * (first[i] - second[i]) / 4;
        }
      }
    }
  }

  double estimate_value(std::size_t index) const {
    const auto divisor = static_cast<double>(std::max<std::size_t>(round_count_, 1));
    return (exact_values_[index] + sampled_sums_[index] / divisor) /
           static_cast<double>(background_.n_rows());
  }

  bool has_converged() const {
    if (round_count_ == 0) return false;
    double error = 0, norm = 0;
    for (std::size_t i = 0; i < variance_sums_.size(); ++i) {
      error += kMeanAbsoluteNormal * std::sqrt(variance_sums_[i]);
      norm += std::abs(estimate_value(i));
    }
    error /= static_cast<double>(round_count_ * background_.n_rows());
    return error <= kRelativeTolerance * norm ||
           round_count_ * sampled_rows_.size() >= kMaxSampleCount;
  }

  const std::size_t column_count_, output_count_;
  const ShapBlock& row_;
  const ShapBlock& background_;
  HybridBatch& batch_;
  std::vector<double> exact_values_, sampled_sums_, variance_sums_;  ///< Background totals.
  std::vector<std::uint32_t> positions_;   ///< The position of each column in the current game.
  std::vector<std::size_t> sampled_rows_;  ///< The background rows that are not enumerated.
  std::size_t round_count_ = 0;
};

}  // namespace

void compute_hybrid_shap(const ShapModel& model, const TableView& table,
                         const TableView& background, double* out, Executor& executor) {
  const Predictor predictor(make_hybrid_model(model.source));
  const std::vector<HybridInput> inputs = list_hybrid_inputs(model);
  ShapBlock background_block(model);
  background_block.read_rows(background, {0, background.n_rows()});
  const std::size_t output_count = model.n_outputs(), width = table.n_columns() * output_count;
  parallel_for(executor, table.n_rows(), [&](std::size_t row, std::size_t worker) {
    Executor serial([&] { executor.check_cancelled(worker); });
    HybridBatch batch(model, inputs, predictor, serial);
    ShapBlock row_block(model);
    row_block.read_rows(table, {row, row + 1});
    const std::vector<double> values =
        RowExplainer(model, row_block, background_block, batch).compute_values();
    std::fill_n(out + row * width, width, 0);
    for (std::size_t column = 0; column < model.n_columns; ++column) {
      std::copy_n(&values[column * output_count], output_count,
                  out + row * width + model.features[column] * output_count);
    }
  });
}

}  // namespace hornbeam
