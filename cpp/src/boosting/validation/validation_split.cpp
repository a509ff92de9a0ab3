#include "boosting/validation/validation_split.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "util/check.hpp"

namespace hornbeam {
namespace {

/// For each example, whether it belongs to the validation set.
using ValidationMask = std::vector<bool>;

/// The result leaves at least one training row.
std::size_t compute_validation_size(double fraction, std::size_t row_count) {
  const auto size = static_cast<std::size_t>(std::round(fraction * static_cast<double>(row_count)));
  return std::min(size, row_count - 1);
}

/// A stratum is a class, or all the rows if `n_classes` is 0.
std::size_t get_stratum(const Examples& examples, std::size_t n_classes, std::size_t index) {
  return n_classes ? static_cast<std::size_t>(examples.target(index)) : 0;
}

/// Assigns the rows of each stratum to folds by sampling without replacement, in one pass.
ValidationMask select_random_rows(const Examples& examples, std::size_t n_classes,
                                  const ValidationSplitParams& params) {
  // Each stratum has `stride` counters: its unvisited rows, then the rows that each fold needs.
  const std::size_t stride = params.fold_index + 2;
  std::vector<std::size_t> selected_folds(std::max<std::size_t>(n_classes, 1));
  std::vector<std::size_t> counts(selected_folds.size() * stride);
  for (std::size_t i = 0; i < examples.size(); ++i)
    ++counts[get_stratum(examples, n_classes, i) * stride];
  examples.distribution.all_reduce(counts);
  for (std::size_t stratum = 0; stratum < selected_folds.size(); ++stratum) {
    const std::size_t row_count = counts[stratum * stride];
    const std::size_t fold_size =
        row_count > 0 ? compute_validation_size(params.fraction, row_count) : 0;
    std::fill_n(&counts[stratum * stride + 1], stride - 1, fold_size);
    // A stratum with too few rows for disjoint folds reuses its first folds.
    if (fold_size > 0) selected_folds[stratum] = params.fold_index % (row_count / fold_size);
  }
  ValidationMask is_validation(examples.size());
  const auto assign_fold = [&](std::size_t i, std::size_t global_index) {
    const std::size_t stratum = get_stratum(examples, n_classes, i);
    std::size_t* remaining = &counts[stratum * stride];
    std::size_t draw = params.key[global_index].draw_below(remaining[0]--);
    for (std::size_t fold = 0; fold <= selected_folds[stratum]; ++fold) {
      if (draw < remaining[1 + fold]) {
        --remaining[1 + fold];
        is_validation[i] = fold == selected_folds[stratum];
        break;
      }
      draw -= remaining[1 + fold];
    }
  };
  examples.distribution.scan_in_global_order(examples.size(), counts, assign_fold);
  return is_validation;
}

ValidationMask select_rows_of_groups(const Examples& examples,
                                     const std::vector<bool>& is_group_selected) {
  ValidationMask is_validation(examples.size());
  for (std::size_t i = 0; i < examples.size(); ++i)
    is_validation[i] = is_group_selected[examples.groups[i]];
  return is_validation;
}

/// Concatenates the groups of each stratum in random order, divides that sequence of rows into
/// folds, and assigns each group to the fold that contains its midpoint. The first row of a group
/// determines its stratum.
ValidationMask select_stratified_groups(const Examples& examples, std::size_t n_classes,
                                        const ValidationSplitParams& params) {
  std::vector<std::uint32_t> group_sizes(examples.n_groups);
  std::vector<std::uint32_t> group_strata(examples.n_groups);
  std::vector<double> stratum_sizes(std::max<std::size_t>(n_classes, 1));
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const std::uint32_t group = examples.groups[i];
    if (group_sizes[group]++ == 0)
      group_strata[group] = static_cast<std::uint32_t>(get_stratum(examples, n_classes, i));
    ++stratum_sizes[group_strata[group]];
  }
  std::vector<double> offsets(stratum_sizes.size());
  std::vector<bool> is_selected(examples.n_groups);
  for (const std::uint32_t group : make_random_permutation(examples.n_groups, params.key)) {
    const std::uint32_t stratum = group_strata[group];
    const double midpoint = (offsets[stratum] + group_sizes[group] / 2.0) / stratum_sizes[stratum];
    is_selected[group] = static_cast<std::size_t>(midpoint / params.fraction) == params.fold_index;
    offsets[stratum] += group_sizes[group];
  }
  return select_rows_of_groups(examples, is_selected);
}

/// Selects two separate intervals of time blocks, so that one atypical period does not dominate the
/// validation loss. The first fold leaves the latest rows in the training set.
ValidationMask select_time_blocks(const Examples& examples, const ValidationSplitParams& params) {
  constexpr double kIntervalCount = 2;
  std::vector<double> blocks(examples.size());
  read_column(*examples.table.groups, examples.rows.indices(), {0, blocks.size()}, blocks.data());
  const double period = (*std::max_element(blocks.begin(), blocks.end()) + 1) / kIntervalCount;
  const double length = std::max(params.fraction * period, 1.0);
  const double start = 0.6 * period + static_cast<double>(params.fold_index) * length;
  ValidationMask is_validation(examples.size());
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const double phase = blocks[i] + 0.5 - start;
    is_validation[i] = phase - period * std::floor(phase / period) < length;
  }
  return is_validation;
}

/// Moves a class back to the training set if all its rows were selected for validation.
void restore_missing_classes(const Examples& examples, std::size_t n_classes,
                             ValidationMask& is_validation) {
  std::vector<bool> has_training_rows(std::max<std::size_t>(n_classes, 1));
  for (std::size_t i = 0; i < examples.size(); ++i) {
    if (!is_validation[i]) has_training_rows[get_stratum(examples, n_classes, i)] = true;
  }
  for (std::size_t i = 0; i < examples.size(); ++i) {
    if (!has_training_rows[get_stratum(examples, n_classes, i)]) is_validation[i] = false;
  }
}

ValidationMask select_last_rows(const Examples& examples, double fraction) {
  const std::size_t training_size =
      examples.global_size() - compute_validation_size(fraction, examples.global_size());
  ValidationMask is_validation;
  for (const auto& partition : examples.distribution.get_local_partitions(examples.size())) {
    const Range range = partition.sample_range;
    const std::size_t offset = partition.global_offset;
    is_validation.resize(
        std::clamp(training_size, range.begin + offset, range.end + offset) - offset, false);
    is_validation.resize(range.end, true);
  }
  return is_validation;
}

/// Adds groups to the validation set while that brings its size closer to the requested size. The
/// groups are visited in random order or, for `kLast`, in reverse order of first appearance.
ValidationMask select_user_groups(const Examples& examples, const ValidationSplitParams& params) {
  require(examples.n_groups > 1,
          "a validation split by groups or qid needs at least two groups, got ", examples.n_groups,
          "; pass X_val, or set early_stopping=False");
  const bool is_last = params.split == ValidationSplit::kLast;
  std::vector<std::size_t> group_sizes(examples.n_groups);
  for (const std::uint32_t group : examples.groups) ++group_sizes[group];
  std::vector<std::uint32_t> order =
      make_random_permutation(examples.n_groups, params.key.fork(params.fold_index));
  if (is_last) std::iota(order.begin(), order.end(), 0);

  const std::size_t requested_size = compute_validation_size(params.fraction, examples.size());
  std::vector<bool> is_selected(examples.n_groups);
  std::size_t selected_size = 0;
  for (std::size_t i = order.size(); i-- > 0 && selected_size < requested_size;) {
    const std::size_t size = group_sizes[order[i]];
    const bool is_too_large =
        selected_size + size / 2 > requested_size || selected_size + size == examples.size();
    if (is_too_large && is_last) break;
    if (is_too_large) continue;
    is_selected[order[i]] = true;
    selected_size += size;
  }
  if (selected_size == 0) {
    const auto smallest_group = static_cast<std::size_t>(
        std::min_element(group_sizes.begin(), group_sizes.end()) - group_sizes.begin());
    const std::size_t group = is_last ? order.back() : smallest_group;
    require(group_sizes[group] <= examples.size() / 2, "the last group has ", group_sizes[group],
            " of the ", examples.size(),
            " rows, far more than validation_fraction=", params.fraction,
            "; to validate on that group, pass it as X_val");
    is_selected[group] = true;
  }
  return select_rows_of_groups(examples, is_selected);
}

ValidationMask select_validation_rows(const Examples& examples, std::size_t n_classes,
                                      const ValidationSplitParams& params) {
  if (!examples.groups.empty() && params.group_source == GroupSource::kUser)
    return select_user_groups(examples, params);
  if (params.split == ValidationSplit::kLast) return select_last_rows(examples, params.fraction);
  if (examples.groups.empty()) return select_random_rows(examples, n_classes, params);
  ValidationMask is_validation = params.group_source == GroupSource::kTimeBlocks
                                     ? select_time_blocks(examples, params)
                                     : select_stratified_groups(examples, n_classes, params);
  restore_missing_classes(examples, n_classes, is_validation);
  return is_validation;
}

}  // namespace

bool uses_validation_split(const BoostingParams& params, bool has_validation_set) {
  const bool is_requested =
      params.validation_fraction || params.validation_split || params.n_iter_no_change;
  return !has_validation_set &&
         params.early_stopping.value_or(is_requested || !params.n_estimators);
}

void disable_validation(BoostingParams& params) {
  params.early_stopping = false;
  params.validation_fraction.reset();
  params.validation_split.reset();
  params.n_iter_no_change.reset();
  params.metrics.clear();
}

Examples split_off_validation_set(Examples& examples, std::size_t n_classes,
                                  const ValidationSplitParams& params) {
  const ValidationMask is_validation = select_validation_rows(examples, n_classes, params);
  std::vector<std::uint32_t> training_rows;
  std::vector<std::uint32_t> validation_rows;
  for (std::size_t i = 0; i < examples.size(); ++i)
    (is_validation[i] ? validation_rows : training_rows).push_back(examples.rows[i]);
  require(examples.distribution.all_reduce_any(!validation_rows.empty()),
          "validation_fraction=", params.fraction, " holds out none of ", examples.global_size(),
          " samples; increase it, pass X_val, or set early_stopping=False");
  examples = select_examples(examples.table, std::move(training_rows));
  return select_examples(examples.table, std::move(validation_rows));
}

}  // namespace hornbeam
