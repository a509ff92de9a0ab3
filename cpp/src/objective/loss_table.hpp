// The table of built-in losses. A descriptor holds everything that the rest of the library needs to
// know about one loss, so no other code compares a `BoostingLoss` with a particular value. Each
// file in `losses/` defines the descriptors of its losses; see docs/developer/extending.md.
#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "hornbeam/model.hpp"
#include "objective/loss_functions.hpp"
#include "objective/loss_kernels.hpp"
#include "util/weighted_select.hpp"

namespace hornbeam {

enum class LossTask : std::uint8_t { kClassification, kRegression, kSurvival, kRanking };

/// How the base scores, the best constant predictions, are determined.
enum class BaseScoreMethod : std::uint8_t {
  kSearch,      ///< A root search refines the values from `initialize_output`.
  kClosedForm,  ///< `initialize_output` computes them, unless the rows have offsets.
  kZero,        ///< Adding a constant to all scores does not change the loss.
};

/// Limits on a Newton step, by the scale of the scores. Where a loss is nearly flat, as for a rare
/// class, an unlimited step can overshoot so far that training never recovers.
constexpr double kMaxLogOddsStep = 30;
constexpr double kMaxLogMeanStep = 3;

/// The constants of one output that depend on the training targets.
struct LossOutput {
  double base_score = 0;
  LossSettings settings = {};
  double step_unit = 1;        ///< The change in the score for a Newton step of 1.
  double hessian_unit = 1;     ///< The true Hessian for which the kernel writes 1.
  double typical_hessian = 1;  ///< In units of `hessian_unit`. Scales automatic regularization.

  double gradient_unit() const { return step_unit * hessian_unit; }
  double gain_unit() const { return step_unit * gradient_unit(); }
};

/// One output of the model, and the column of y to which it is fitted.
struct OutputTarget {
  const Examples& examples;
  std::size_t output_index;
  std::size_t target_index;

  double get_target(std::size_t sample_index) const {
    return examples.target(sample_index, target_index);
  }
  TargetSummary summarize() const { return summarize_target(examples, 0, target_index); }
  /// Returns the targets minus the offsets, with fixed-point weights.
  std::vector<WeightedValue> compute_residuals() const;
};

struct LossTraits {
  /// Returns the value of a leaf from its residuals, which it may reorder, and the `parameter` of
  /// `LossSettings`. If null, a leaf's value is the Newton step.
  double (*estimate_leaf_value)(WeightedValue* residuals, std::size_t n_residuals,
                                double parameter) = nullptr;
  double max_step = HUGE_VAL;  ///< The limit on a Newton step, in units of `step_unit`.
  /// Whether the gradients lie in [-1, 1] and approach 0 as a row is fitted.
  bool has_bounded_gradients = false;
  bool has_unit_hessians = false;  ///< If true, the kernels write no Hessians.
};

struct LossDescriptor : LossTraits {
  LossDescriptor(const char* loss_name, LossTask loss_task) : name(loss_name), task(loss_task) {}

  const char* name;  ///< The value of Python's `loss` parameter.
  LossTask task;
  Link link = Link::kIdentity;
  PredictionType prediction_type = PredictionType::kTargets;
  Interval target_range;
  bool allows_interval_censoring = false;  ///< For survival. Right censoring is always allowed.
  bool estimates_quantiles = false;        ///< At the levels in `LossParams::quantile`.
  bool is_replaceable_by_custom_loss = false;
  BaseScoreMethod base_score_method = BaseScoreMethod::kSearch;
  /// Why distributed training rejects the loss. Null if it accepts it.
  const char* not_distributable_reason = "it has no distributed implementation";

  std::vector<std::string_view> param_names;  ///< The fields of `LossParams` that it accepts.
  /// The field, if any, that reports the `parameter` chosen by `initialize_output`.
  std::optional<double> LossParams::* fitted_param = nullptr;
  /// Optional. Applies the defaults and checks that a `ParamSpec` cannot express.
  void (*resolve_params)(LossParams&, std::size_t n_targets) = nullptr;

  /// Optional. If null, each output is a default-constructed `LossOutput`.
  LossOutput (*initialize_output)(const OutputTarget&, const LossParams&) = nullptr;
  /// Replaces `initialize_output` if the link `has_coupled_outputs`. The kernels then receive all
  /// outputs at once, with the settings of the first.
  std::vector<LossOutput> (*initialize_coupled_outputs)(const Examples&,
                                                        std::size_t n_outputs) = nullptr;

  /// A pointwise loss sets `select_kernels`. Any other loss sets the two factories after it.
  LossKernels (*select_kernels)(const LossParams&, Link) = nullptr;
  GradientFunction (*make_gradient_function)(const Examples&, const LossParams&) = nullptr;
  MetricFunction (*make_loss_function)(const Examples&, const LossParams&) = nullptr;
};

/// The file of each loss defines its specialization. A missing one is a link error.
template <BoostingLoss kLoss>
LossDescriptor describe_loss();

/// The `select_kernels` of a loss that always uses the first kernels of `kLoss`.
template <BoostingLoss kLoss>
LossKernels select_default_kernels(const LossParams&, Link) {
  return get_loss_kernels<kLoss>();
}

/// Indexed by `BoostingLoss`.
const std::vector<LossDescriptor>& get_loss_table();
const LossDescriptor& get_loss_descriptor(BoostingLoss loss);

// An empty `loss` means log loss or squared error, for which these predicates are false.
inline bool is_survival(std::optional<BoostingLoss> loss) {
  return loss && get_loss_descriptor(*loss).task == LossTask::kSurvival;
}
inline bool is_ranking(std::optional<BoostingLoss> loss) {
  return loss && get_loss_descriptor(*loss).task == LossTask::kRanking;
}
inline bool estimates_quantiles(std::optional<BoostingLoss> loss) {
  return loss && get_loss_descriptor(*loss).estimates_quantiles;
}
inline bool estimates_std(std::optional<BoostingLoss> loss) {
  return loss && get_loss_descriptor(*loss).link == Link::kNormal;
}

/// Returns whether the loss of one target depends on several outputs.
inline bool has_coupled_outputs(Link link) {
  return link == Link::kSoftmax || link == Link::kNormal;
}

/// Returns a phrase for error messages, such as "above 0 and at most 1".
std::string describe_interval(Interval interval);

/// Rejects targets outside `range`. The message names y with `suffix` appended, and attributes the
/// requirement to `setting`='`value`'.
void check_target_range(const Examples& examples, Interval range, std::string_view suffix,
                        const char* setting, const char* value);

/// Rejects targets outside the domain of `loss`. Messages name y with `suffix` appended.
void check_targets(const Examples& examples, BoostingLoss loss, std::string_view suffix);

}  // namespace hornbeam
