#include "explain/shap/attribution_accumulator.hpp"

#include <cmath>

namespace hornbeam {
namespace {

/// Returns whether `deviation` is NaN or nearly infinite, so that it alone determines a projection.
bool is_dominant(double deviation) { return !(std::abs(deviation) < 1e290); }

}  // namespace

std::vector<PlayerPair> list_diagonal_pairs(const BinarizedTree& tree) {
  std::vector<PlayerPair> pairs;
  pairs.reserve(tree.players.size());
  for (const std::uint32_t player : tree.players) pairs.push_back({player, player});
  return pairs;
}

std::size_t AttributionAccumulator::count_values_per_row(const ShapModel& model,
                                                         bool has_interactions) {
  const std::size_t n_players = model.n_accumulated_players();
  return (has_interactions ? n_players * (n_players + 1) / 2 : n_players) * model.n_outputs();
}

// The slots hold the diagonal of the interaction matrix, followed by its strict lower triangle.
std::size_t AttributionAccumulator::get_slot(PlayerPair pair) const {
  const std::size_t low = std::min(pair.first, pair.second);
  const std::size_t high = std::max(pair.first, pair.second);
  return low == high ? low : model_.n_accumulated_players() + high * (high - 1) / 2 + low;
}

void AttributionAccumulator::start_block(const ShapBlock& block) {
  block_ = &block;
  n_rows_ = block.n_rows();
  totals_.assign(count_values_per_row(model_, has_interactions_) * n_rows_, 0);
}

void AttributionAccumulator::add_tree(const Tree& tree, const std::vector<PlayerPair>& pairs,
                                      const double* contributions) {
  const std::size_t stride = block_->stride(), n_rows = n_rows_;
  for (const PlayerPair pair : pairs) {
    if (std::max(pair.first, pair.second) >= model_.n_accumulated_players()) {
      add_to_columns(pair, {tree.first_output, tree.first_output + tree.n_outputs}, contributions,
                     stride);
    } else {
      double* __restrict out = get_mutable_totals(pair, tree.first_output);
      for (std::size_t k = 0; k < tree.n_outputs; ++k) {
        for (std::size_t row = 0; row < n_rows; ++row)
          out[k * n_rows + row] += contributions[k * stride + row];
      }
    }
    contributions += tree.n_outputs * stride;
  }
}

// The fractions are equal among the dominant terms if there are any, otherwise proportional to the
// absolute deviations, and equal among all terms if every deviation is 0. The two halves of a
// missing time difference count as one dominant term.
void AttributionAccumulator::compute_division(std::uint32_t player, Division& division) {
  const std::size_t n_rows = n_rows_;
  if (player < model_.n_columns) {
    division.column_players.assign(1, player);
    division.fractions.assign(n_rows, 1);
    return;
  }
  const std::vector<ColumnTerm>& terms = model_.get_composite(player).terms;
  division.column_players.clear();
  division.deviations.resize(terms.size() * n_rows);
  division.fractions.resize(terms.size() * n_rows);
  scratch_.assign(2 * n_rows, 0);
  double* __restrict absolute_sums = scratch_.data();
  double* __restrict dominant_counts = absolute_sums + n_rows;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    division.column_players.push_back(model_.input_indices[terms[i].column]);
    const ProjectionTerm term = terms[i].term;
    const double* values = block_->get_feature(term.feature);
    const double mean = term.weight * terms[i].moments.mean, fraction = terms[i].fraction;
    for (std::size_t row = 0; row < n_rows; ++row) {
      const double deviation = term.evaluate(values[row]) - mean;
      division.deviations[i * n_rows + row] = deviation;
      absolute_sums[row] += std::abs(deviation);
      dominant_counts[row] += is_dominant(deviation) ? fraction : 0.0;
    }
  }
  const auto n_terms = static_cast<double>(terms.size());
  for (std::size_t offset = 0; offset < terms.size() * n_rows; offset += n_rows) {
    const double fraction = terms[offset / n_rows].fraction;
    for (std::size_t row = 0; row < n_rows; ++row) {
      const double deviation = division.deviations[offset + row];
      const double numerator = dominant_counts[row] > 0 ? (is_dominant(deviation) ? fraction : 0.0)
                               : absolute_sums[row] > 0 ? std::abs(deviation)
                                                        : 1;
      const double denominator = dominant_counts[row] > 0 ? dominant_counts[row]
                                 : absolute_sums[row] > 0 ? absolute_sums[row]
                                                          : n_terms;
      division.fractions[offset + row] = numerator / denominator;
    }
  }
}

// Divides the `contributions` of a pair that includes a composite among pairs of columns.
void AttributionAccumulator::add_to_columns(PlayerPair pair, Range outputs,
                                            const double* contributions, std::size_t stride) {
  const bool is_interaction = pair.first != pair.second;
  compute_division(pair.first, first_division_);
  // Player 0 is a column, so for a SHAP value the second division is a single fraction of 1.
  compute_division(is_interaction ? pair.second : 0, second_division_);
  for (std::size_t i = 0; i < first_division_.column_players.size(); ++i) {
    for (std::size_t j = 0; j < second_division_.column_players.size(); ++j) {
      const std::uint32_t first = first_division_.column_players[i];
      const std::uint32_t second = is_interaction ? second_division_.column_players[j] : first;
      // `write_rows` derives the diagonal from the SHAP value and the other entries.
      if (is_interaction && first == second) continue;
      const double* first_fractions = &first_division_.fractions[i * n_rows_];
      const double* second_fractions = &second_division_.fractions[j * n_rows_];
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        double* __restrict out = get_mutable_totals({first, second}, outputs.begin + k);
        for (std::size_t row = 0; row < n_rows_; ++row)
          out[row] +=
              first_fractions[row] * second_fractions[row] * contributions[k * stride + row];
      }
    }
  }
}

// Deviations of opposite sign cancel in the contribution of a projection. Let U and D be the total
// magnitudes of the positive and negative deviations, and R the change in the expected output as
// the projection goes from D below its mean to U above. This moves 2 * R * U * D / (U + D)^2 from
// the terms with negative deviations to those with positive ones, which leaves the total unchanged.
void AttributionAccumulator::reallocate_cancelled_terms(std::uint32_t player) {
  const CompositePlayer& composite = model_.get_composite(player);
  const std::vector<StepChange>& steps = composite.steps;
  const std::size_t n_rows = n_rows_, n_terms = composite.terms.size();
  if (steps.empty()) return;
  Division& division = first_division_;
  compute_division(player, division);
  double mean = 0;
  for (const ColumnTerm& term : composite.terms) mean += term.term.weight * term.moments.mean;
  scratch_.assign(3 * n_rows, 0);
  double* positive_sums = scratch_.data();
  double* negative_sums = positive_sums + n_rows;
  double* doubled_changes = negative_sums + n_rows;
  for (std::size_t i = 0; i < n_terms; ++i) {
    for (std::size_t row = 0; row < n_rows; ++row) {
      const double deviation = division.deviations[i * n_rows + row];
      positive_sums[row] += deviation < 0 ? 0 : deviation;
      negative_sums[row] += deviation < 0 ? -deviation : 0;
    }
  }
  // Each iteration handles the steps [begin, end) of one output.
  for (auto begin = steps.begin(), end = begin; begin != steps.end(); begin = end) {
    end = std::partition_point(
        begin, steps.end(), [&](const StepChange& step) { return step.output == begin->output; });
    const auto evaluate_steps = [&](double value) {
      const auto next = std::partition_point(
          begin, end, [=](const StepChange& step) { return step.threshold < value; });
      return next == begin ? 0 : next[-1].cumulative_change;
    };
    for (std::size_t row = 0; row < n_rows; ++row) {
      if (is_dominant(positive_sums[row] + negative_sums[row]))
        positive_sums[row] = negative_sums[row] = 0;
      const bool has_both_signs = positive_sums[row] > 0 && negative_sums[row] > 0;
      doubled_changes[row] = has_both_signs ? 2 * (evaluate_steps(mean + positive_sums[row]) -
                                                   evaluate_steps(mean - negative_sums[row]))
                                            : 0;
    }
    for (std::size_t i = 0; i < n_terms; ++i) {
      const std::uint32_t column = division.column_players[i];
      double* __restrict out = get_mutable_totals({column, column}, begin->output);
      for (std::size_t row = 0; row < n_rows; ++row) {
        const double opposing_sum =
            division.deviations[i * n_rows + row] > 0 ? negative_sums[row] : -positive_sums[row];
        const double transfer = doubled_changes[row] * division.fractions[i * n_rows + row] *
                                (opposing_sum / (positive_sums[row] + negative_sums[row]));
        out[row] += doubled_changes[row] == 0 ? 0 : transfer;
      }
    }
  }
}

void AttributionAccumulator::divide_composites() {
  const auto n_columns = static_cast<std::uint32_t>(model_.n_columns);
  for (std::uint32_t player = n_columns; player < model_.n_accumulated_players(); ++player) {
    for (std::uint32_t other = has_interactions_ ? 0 : player; other <= player; ++other) {
      add_to_columns({player, other}, {0, model_.n_outputs()},
                     get_mutable_totals({player, other}, 0), n_rows_);
    }
  }
  for (std::uint32_t i = 0; i < model_.composites.size(); ++i)
    reallocate_cancelled_terms(n_columns + i);
}

void AttributionAccumulator::write_rows(std::size_t first_row, double* out) const {
  const std::size_t n_outputs = model_.n_outputs(), n_columns = model_.source->schema.n_columns;
  const std::size_t matrix_stride = has_interactions_ ? n_columns * n_outputs : 0;
  const std::size_t row_size = n_columns * (has_interactions_ ? matrix_stride : n_outputs);
  const std::size_t n_partners = has_interactions_ ? model_.n_columns : 0;
  out += first_row * row_size;
  for (std::size_t row = 0; row < n_rows_; ++row, out += row_size) {
    std::fill_n(out, row_size, 0);
    for (std::uint32_t i = 0; i < model_.n_columns; ++i) {
      double* matrix_row = out + model_.features[i] * matrix_stride;
      for (std::size_t k = 0; k < n_outputs; ++k) {
        // The diagonal entry is the SHAP value minus the interactions with other columns.
        double diagonal = get_totals(i, k)[row];
        for (std::uint32_t j = 0; j < n_partners; ++j) {
          const double value = i == j ? 0 : get_totals(get_slot({i, j}), k)[row];
          matrix_row[model_.features[j] * n_outputs + k] = model_.tree_weight * value;
          diagonal -= value;
        }
        matrix_row[model_.features[i] * n_outputs + k] = model_.tree_weight * diagonal;
      }
    }
  }
}

}  // namespace hornbeam
