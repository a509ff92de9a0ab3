// The losses of gradient boosting and their parameters. docs/user-guide/losses.md describes each
// loss.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hornbeam/custom.hpp"
#include "hornbeam/param_spec.hpp"

namespace hornbeam {

/// Checkpoints store these values, so a new loss goes directly before `kCount`.
enum class BoostingLoss : std::uint8_t {
  kLogLoss,
  kSquaredError,
  kAbsoluteError,
  kHuber,
  kQuantile,
  kPoisson,
  kGamma,
  kTweedie,
  kCox,           ///< The target is a time, or its lower and upper bounds.
  kAft,           ///< Accelerated failure time, with the same targets as `kCox`.
  kLambdaMart,    ///< The groups of the table are the queries.
  kNormal,        ///< Predicts a mean and a standard deviation.
  kCrossEntropy,  ///< Log loss for numeric targets from 0 to 1.
  kCount,         ///< The number of losses; not a loss.
};

/// Returns the value of Python's `loss` parameter, such as "squared_error".
const char* get_loss_name(BoostingLoss loss);
/// Returns "classification", "regression", "survival" or "ranking".
const char* get_loss_task(BoostingLoss loss);

enum class AftDistribution : std::uint8_t { kNormal, kLogistic, kExtreme };

/// The library chooses the value of an empty field.
struct LossParams {
  std::optional<BoostingLoss> loss;
  CustomLoss custom_loss;  ///< Replaces log loss, squared error or LambdaMART.

  std::optional<std::vector<double>> quantile;  ///< Ascending levels, each of which gets an output.
  std::optional<double> huber_delta;
  std::optional<double> tweedie_power;
  std::optional<AftDistribution> aft_distribution;
  std::optional<double> aft_scale;
  std::optional<std::int64_t> top_k;

  /// Calls `visit(name, member_pointer, spec)` for each parameter that only some losses accept.
  template <class Visit>
  static void for_each_loss_param(const Visit& visit) {
    // The descriptor of a loss, and not its parameters, decides whether it can be distributed.
    const auto make_spec = [] {
      return ParamSpec().in_cache_scope(CacheScope::kResiduals).distributable();
    };
#define HORNBEAM_PARAM(name, spec) visit(#name, &LossParams::name, spec)
    HORNBEAM_PARAM(quantile, make_spec());
    HORNBEAM_PARAM(huber_delta, make_spec().at_least(1e-100).at_most(1e100));
    HORNBEAM_PARAM(tweedie_power, make_spec().at_least(1).below(2).defaults_to(1.5));
    HORNBEAM_PARAM(aft_distribution, make_spec()
                                         .one_of({"normal", "logistic", "extreme"})
                                         .defaults_to(AftDistribution::kNormal));
    HORNBEAM_PARAM(aft_scale, make_spec().at_least(1e-3).at_most(1e3));
    HORNBEAM_PARAM(top_k, make_spec().at_least(1).defaults_to(30));
#undef HORNBEAM_PARAM
  }
};

}  // namespace hornbeam
