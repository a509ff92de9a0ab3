#include "ensemble/bagging.hpp"

#include <algorithm>
#include <unordered_map>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// A row of more than this many times the mean weight would be out of bag for under 8% of the
/// trees.
constexpr double kMaxOrdinaryWeightRatio = 2.5;
/// Each tree excludes a row above `max_ordinary_weight` with this probability. Otherwise the
/// out-of-bag results would ignore the rows that matter most, such as all those of a rare class
/// with a balanced weight.
constexpr double kExclusionProbability = 0.125;

}  // namespace

Bagging::Bagging(const CartTask& task, const ForestParams& params,
                 const std::optional<ColumnView>& groups)
    : examples_(task.examples),
      class_counts_(task.model.class_counts()),
      key_(RandomKey(params.random_state)[kRounds]),
      has_replacement_(params.bootstrap),
      should_reweight_classes_(params.reweight_classes),
      has_weighted_draws_(params.bootstrap && !groups && !examples_.weights.empty()) {
  require(!params.balance_classes || class_counts_.size() == 1,
          "balance_classes=True needs one classification target, but y has ", class_counts_.size(),
          "; set balance_classes=False");
  require(!should_reweight_classes_ || !class_counts_.empty(),
          "reweight_classes is set, but it applies only to classification; leave it unset");
  require(!params.balance_classes || !groups,
          "balance_classes=True samples rows by class, so it cannot sample entire groups; "
          "omit groups or set balance_classes=False");
  const std::size_t n_units = groups ? index_groups(*groups) : examples_.size();
  strata_.resize(params.balance_classes ? class_counts_[0] : 1);
  for (std::uint32_t unit = 0; unit < n_units; ++unit) {
    const auto stratum_index =
        params.balance_classes ? static_cast<std::size_t>(examples_.target(unit)) : 0;
    strata_[stratum_index].units.push_back(unit);
  }
  // A class whose rows all have weight 0 is not drawn.
  const auto is_empty = [](const Stratum& stratum) { return stratum.units.empty(); };
  strata_.erase(std::remove_if(strata_.begin(), strata_.end(), is_empty), strata_.end());
  resolve_draw_counts(params);
  require(!groups || has_out_of_bag_rows(),
          "groups have no effect when every tree is trained on all rows; "
          "set bootstrap=True or reduce max_samples");
  if (!has_weighted_draws_) return;
  for (Stratum& stratum : strata_) prepare_weighted_draws(stratum);
}

/// Numbers the groups in order of first occurrence, so that their labels do not affect the bags.
/// Returns the number of groups.
std::size_t Bagging::index_groups(ColumnView groups) {
  std::unordered_map<double, std::uint32_t> indices;
  for (std::size_t i = 0; i < examples_.size(); ++i) {
    const double label = read_number(groups, examples_.rows[i]);
    require(!std::isnan(label), "groups is missing at row ", examples_.rows[i],
            "; give every row a group");
    group_indices_.push_back(indices.try_emplace(label, indices.size()).first->second);
  }
  return indices.size();
}

void Bagging::resolve_draw_counts(const ForestParams& params) {
  std::size_t min_stratum_size = SIZE_MAX;
  for (const Stratum& stratum : strata_)
    min_stratum_size = std::min(min_stratum_size, stratum.units.size());
  const auto n_available = static_cast<double>(min_stratum_size * strata_.size());
  double n_draws = n_available;
  if (params.max_samples) {
    n_draws =
        std::visit([](auto value) { return static_cast<double>(value); }, *params.max_samples);
    require(n_draws > 0, "max_samples must be above 0; got ", n_draws);
    if (std::holds_alternative<double>(*params.max_samples)) n_draws *= n_available;
  }
  require(n_draws <= kMaxRows, "max_samples requests ", n_draws, " draws; reduce it to at most ",
          kMaxRows);
  require(has_replacement_ || n_draws <= n_available, "max_samples requests ", n_draws,
          " draws without replacement; reduce it to at most ", n_available,
          " or set bootstrap=True");
  for (Stratum& stratum : strata_)
    stratum.n_draws = std::max<std::size_t>(1, static_cast<std::size_t>(n_draws) / strata_.size());
}

void Bagging::prepare_weighted_draws(Stratum& stratum) const {
  std::vector<double> weights;
  for (const std::uint32_t sample_index : stratum.units)
    weights.push_back(examples_.weight(sample_index));
  stratum.max_ordinary_weight = kMaxOrdinaryWeightRatio *
                                std::accumulate(weights.begin(), weights.end(), 0.0) /
                                static_cast<double>(weights.size());
  if (*std::max_element(weights.begin(), weights.end()) <= stratum.max_ordinary_weight)
    stratum.weighted_sampler.emplace(std::move(weights));
}

bool Bagging::has_out_of_bag_rows() const {
  const auto is_subsampled = [](const Stratum& stratum) {
    return stratum.n_draws < stratum.units.size();
  };
  return has_replacement_ || std::any_of(strata_.begin(), strata_.end(), is_subsampled);
}

void Bagging::draw_with_exclusions(const Stratum& stratum, RandomKey key,
                                   std::vector<std::uint32_t>& counts) const {
  std::vector<std::uint32_t> included_rows;
  std::vector<double> weights;
  for (const std::uint32_t row : stratum.units) {
    double weight = examples_.weight(row);
    if (weight > stratum.max_ordinary_weight) {
      if (key[0][row].draw_uniform() < kExclusionProbability) continue;
      weight /= 1 - kExclusionProbability;
    }
    included_rows.push_back(row);
    weights.push_back(weight);
  }
  const WeightedSampler sampler(std::move(weights));
  for (std::size_t i = 0; i < stratum.n_draws; ++i)
    ++counts[included_rows[sampler.draw_index(key[1][i])]];
}

void Bagging::draw_bag(std::size_t tree_index, std::vector<std::uint32_t>& counts) const {
  counts.assign(examples_.size(), 0);
  for (std::size_t stratum_index = 0; stratum_index < strata_.size(); ++stratum_index) {
    const Stratum& stratum = strata_[stratum_index];
    const RandomKey key = key_[tree_index][2][stratum_index];
    const std::size_t n_units = stratum.units.size();
    if (has_exclusions(stratum)) {
      draw_with_exclusions(stratum, key, counts);
    } else if (has_replacement_) {
      for (std::size_t i = 0; i < stratum.n_draws; ++i) {
        const std::size_t index = stratum.weighted_sampler
                                      ? stratum.weighted_sampler->draw_index(key[i])
                                      : key[i].draw_below(n_units);
        ++counts[strata_.size() == 1 ? index : stratum.units[index]];
      }
    } else {
      // Selection sampling (Knuth's Algorithm S).
      for (std::size_t i = 0, n_remaining = stratum.n_draws; i < n_units; ++i) {
        const bool is_selected = key[i].draw_below(n_units - i) < n_remaining;
        counts[stratum.units[i]] = is_selected;
        n_remaining -= is_selected;
      }
    }
  }
  // Expands counts by group to counts by sample in place. No group index exceeds its sample's
  // index.
  for (std::size_t i = group_indices_.size(); i-- > 0;) counts[i] = counts[group_indices_[i]];
}

void Bagging::assign_weights(const std::vector<std::uint32_t>& counts,
                             CartWorkspace& workspace) const {
  const auto compute_bag_weight = [&](std::size_t sample_index) {
    return counts[sample_index] * (has_weighted_draws_ ? 1 : examples_.weight(sample_index));
  };
  for (std::size_t i = 0; i < counts.size(); ++i) workspace.weight(i) = compute_bag_weight(i);
  for (std::size_t target = 0; should_reweight_classes_ && target < class_counts_.size();
       ++target) {
    std::vector<double> class_weights(class_counts_[target]);
    const auto get_label = [&](std::size_t sample_index) {
      return static_cast<std::size_t>(examples_.target(sample_index, target));
    };
    for (std::size_t i = 0; i < counts.size(); ++i)
      class_weights[get_label(i)] += compute_bag_weight(i);
    const auto n_present = std::count_if(class_weights.begin(), class_weights.end(),
                                         [](double weight) { return weight > 0; });
    const double mean_class_weight =
        std::accumulate(class_weights.begin(), class_weights.end(), 0.0) /
        static_cast<double>(n_present);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) workspace.weight(i) *= mean_class_weight / class_weights[get_label(i)];
    }
  }
}

std::uint64_t Bagging::compute_digest() const {
  RandomKey digest = key_[has_replacement_][strata_.size()][strata_[0].n_draws];
  for (const Stratum& stratum : strata_) digest = digest.fork(has_exclusions(stratum));
  const auto hash_value = [&](double value) {
    digest = digest[std::isnan(value) ? 1 : bit_cast<std::uint64_t>(value + 0.0)];
  };
  const TableView& features = examples_.table.features;
  for (std::size_t i = 0; i < examples_.size(); ++i) {
    for (std::size_t target = 0; target < examples_.n_targets(); ++target)
      hash_value(examples_.target(i, target));
    hash_value(examples_.weight(i));
    hash_value(group_indices_.empty() ? 0 : group_indices_[i]);
    // One feature per row, in round-robin order, suffices to detect reordered rows.
    hash_value(read_number(features.column(i % features.n_columns()), examples_.rows[i]));
  }
  return digest.bits() | 1;
}

}  // namespace hornbeam
