#include "tree/exact/scans/median_scan.hpp"

#include <numeric>

namespace hornbeam {

void MedianScan::load_node(NodeStatistics& node) {
  const RowContributions<double>& units = *(units_ = &node.get_50_bit());
  const RowContributions<double>& real = node.get_unquantized();
  const std::size_t n = units.n_rows;
  origin_ = node.target_offset();
  per_unit_ = units.gain_factor / units.contribution_scale;
  sorted_.clear();
  places_.resize(n * units.n_contributions);
  order_.resize(n);
  for (std::size_t first = 0; first < places_.size(); first += n) {
    const auto start = static_cast<std::ptrdiff_t>(sorted_.size());
    sorted_.push_back({});
    for (std::uint32_t row = 0; row < n; ++row) {
      const double value = real.contributions[first + row] / real.weights[row];
      sorted_.push_back({value * (units.contribution_scale / units.weight_scale),
                         units.weights[row], units.contributions[first + row], row, 0});
    }
    std::sort(sorted_.begin() + start + 1, sorted_.end(), [](const Link& a, const Link& b) {
      return a.value != b.value ? a.value < b.value : a.lower < b.lower;
    });
    sorted_.push_back({});
    Link* list = sorted_.data() + start;
    for (std::uint32_t place = 1; place <= n; ++place) {
      places_[first + list[place].lower] = place;
      list[place].lower = place - 1;
      list[place].higher = place + 1;
    }
  }
  std::iota(order_.begin(), order_.end(), 0);
  drain(order_.data(), 1, rights_);
  whole_cost_ = rights_[0].cost;
}

/// Takes rows away one by one, noting the side that is left before each goes. Taking from a sorted
/// list moves the median only a step or so, where adding would need a heap.
void MedianScan::drain(const std::uint32_t* order, std::ptrdiff_t step, std::vector<Side>& sides) {
  const std::size_t n = units_->n_rows;
  sides.assign(n, {});
  for (std::size_t target = units_->n_contributions; target-- > 0;) {
    links_.assign(&sorted_[target * (n + 2)], &sorted_[target * (n + 2)] + n + 2);
    Link* list = links_.data();
    double weight = units_->totals[0], sum = units_->totals[1 + target];
    double weight_below = 0, sum_below = 0;  // of the rows before the median
    std::uint32_t median = 1;
    const std::uint32_t* next = order;
    for (std::size_t i = 0;; ++i, next += step) {
      while (2 * (weight_below + list[median].weight) < weight) {
        weight_below += list[median].weight, sum_below += list[median].amount;
        median = list[median].higher;
      }
      while (2 * weight_below >= weight) {
        median = list[median].lower;
        weight_below -= list[median].weight, sum_below -= list[median].amount;
      }
      const double value = list[median].value;
      sides[i] = {sides[i].cost + (sum - 2 * sum_below) - value * (weight - 2 * weight_below),
                  value, weight};
      if (i + 1 == n) break;

      const std::uint32_t place = places_[target * n + *next];
      const Link gone = list[place];
      list[gone.lower].higher = gone.higher;
      list[gone.higher].lower = gone.lower;
      weight -= gone.weight, sum -= gone.amount;
      weight_below -= (place < median) * gone.weight, sum_below -= (place < median) * gone.amount;
      if (place == median) median = gone.higher;
    }
  }
}

SplitCandidate MedianScan::find_best_split(const BinView& view, const std::uint32_t* rows,
                                           MonotoneConstraint monotony) {
  const std::size_t n = units_->n_rows;
  const SplitRules& rules = units_->rules;
  const std::uint64_t* items = sort_by_bin(view, rows, n, items_);
  std::size_t n_missing = 0;
  while (n_missing < n && items[n_missing] >> 32 == kMissingBin) ++n_missing;
  const auto real = [&](const Side& side) {
    return origin_ + side.median * (units_->weight_scale / units_->contribution_scale);
  };

  SplitCandidate best;
  if (items[0] >> 32 == items[n - 1] >> 32) return best;
  for (const MissingSide side : {MissingSide::kRight, MissingSide::kLeft}) {
    if (side == MissingSide::kLeft && n_missing == 0) break;
    const std::size_t start = side == MissingSide::kRight ? n_missing : 0;
    const auto item = [&](std::size_t i) {
      return items[start + i < n ? start + i : start + i - n];
    };
    for (std::size_t i = 0; i < n; ++i) order_[i] = static_cast<std::uint32_t>(item(i));
    drain(order_.data(), 1, rights_);
    drain(&order_.back(), -1, lefts_);
    for (std::size_t n_left = 1; n_left < n; ++n_left) {
      const auto bin = static_cast<std::uint32_t>(item(n_left - 1) >> 32);
      const auto next_bin = static_cast<std::uint32_t>(item(n_left) >> 32);
      const Side &left = lefts_[n - n_left], &right = rights_[n_left];
      const double gain = std::max(whole_cost_ - (left.cost + right.cost), 0.0) * per_unit_;
      if (gain > best.gain && bin != next_bin && bin != kMissingBin &&
          static_cast<double>(std::min(n_left, n - n_left)) >= rules.min_samples_leaf &&
          std::min(left.weight, right.weight) >= rules.min_hessian &&
          monotony.is_satisfied_by(real(left), real(right))) {
        best = {gain, {0, bin, n_missing ? side : MissingSide::kUnseen}, next_bin};
      }
    }
  }
  return best;
}

}  // namespace hornbeam
