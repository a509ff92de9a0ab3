#include "objective/loss_table.hpp"

#include <utility>

#include "util/check.hpp"

namespace hornbeam {
namespace {

template <std::size_t... kIndices>
std::vector<LossDescriptor> make_loss_table(std::index_sequence<kIndices...>) {
  return {describe_loss<static_cast<BoostingLoss>(kIndices)>()...};
}

void check_survival_targets(const Examples& examples, const LossDescriptor& loss,
                            std::string_view suffix) {
  bool has_event = false;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const double lower = examples.target(i);
    const double upper = examples.target(i, examples.n_targets() - 1);
    const bool is_upper_valid = loss.allows_interval_censoring
                                    ? upper >= std::max(lower, 1e-300)
                                    : upper == lower || upper == HUGE_VAL;
    require(lower >= 0 && is_upper_valid, "y", suffix, " has the bounds ", lower, " and ", upper,
            " at row ", examples.rows[i], ", but loss='", loss.name,
            "' needs a lower bound of at least 0 and an upper bound that is ",
            loss.allows_interval_censoring ? "above 0 and not less than it"
                                           : "equal to it, or infinity if the row is censored",
            "; create the bounds with hornbeam.censored(time, event)");
    has_event |= upper < HUGE_VAL;
  }
  require(examples.distribution.all_reduce_any(has_event), "y", suffix, " has no event; loss='",
          loss.name, "' needs at least one row that is not right-censored");
}

}  // namespace

const std::vector<LossDescriptor>& get_loss_table() {
  static const std::vector<LossDescriptor> table =
      make_loss_table(std::make_index_sequence<static_cast<std::size_t>(BoostingLoss::kCount)>());
  return table;
}

const LossDescriptor& get_loss_descriptor(BoostingLoss loss) {
  const auto index = static_cast<std::size_t>(loss);
  require(loss < BoostingLoss::kCount, "loss must be a BoostingLoss before kCount; got ", index);
  return get_loss_table()[index];
}

const char* get_loss_name(BoostingLoss loss) { return get_loss_descriptor(loss).name; }

const char* get_loss_task(BoostingLoss loss) {
  constexpr const char* kTaskNames[] = {"classification", "regression", "survival", "ranking"};
  return kTaskNames[static_cast<int>(get_loss_descriptor(loss).task)];
}

std::string describe_interval(Interval interval) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(12);
  const bool has_max = interval.max < HUGE_VAL;
  if (has_max && !interval.excludes_min && !interval.excludes_max) {
    text << "from " << interval.min << " to " << interval.max;
  } else {
    text << (interval.excludes_min ? "above " : "at least ") << interval.min;
    if (has_max) text << (interval.excludes_max ? " and below " : " and at most ") << interval.max;
  }
  return text.str();
}

void check_target_range(const Examples& examples, Interval range, std::string_view suffix,
                        const char* setting, const char* value) {
  if (range.contains(-HUGE_VAL) && range.contains(HUGE_VAL)) return;
  for (std::size_t target_index = 0; target_index < examples.n_targets(); ++target_index) {
    for (std::size_t i = 0; i < examples.size(); ++i) {
      const double target = examples.target(i, target_index);
      if (range.contains(target)) continue;
      throw_invalid_input("y", suffix, " is ", target, " at row ", examples.rows[i], ", but ",
                          setting, "='", value, "' needs targets that are ",
                          describe_interval(range));
    }
  }
}

void check_targets(const Examples& examples, BoostingLoss loss, std::string_view suffix) {
  const LossDescriptor& descriptor = get_loss_descriptor(loss);
  if (is_survival(loss)) check_survival_targets(examples, descriptor, suffix);
  check_target_range(examples, descriptor.target_range, suffix, "loss", descriptor.name);
}

}  // namespace hornbeam
