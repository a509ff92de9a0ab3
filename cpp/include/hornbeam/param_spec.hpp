// The declaration of a gradient boosting parameter: its valid range and default, and how the bin
// cache, checkpoints and distributed training treat it. Every property has a conservative
// default, so an incomplete declaration can cost time or raise an error, but not corrupt a model.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>

namespace hornbeam {

/// A range of real numbers. It never contains NaN.
struct Interval {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  double min = -kInfinity;
  double max = kInfinity;
  bool excludes_min = false;
  bool excludes_max = false;

  constexpr bool contains(double value) const {
    return (excludes_min ? value > min : value >= min) &&
           (excludes_max ? value < max : value <= max);
  }
};

/// The part of data preparation that reads a parameter. The parameter belongs to the key of the
/// bin cache whenever that part runs.
enum class CacheScope : std::uint8_t {
  kBins,             ///< Always runs.
  kDerivedFeatures,  ///< Target encodings and projections.
  kProjections,
  kResiduals,  ///< The gradients at the base scores, to which derived features may be fitted.
  kNone,       ///< Data preparation does not read the parameter.
};

struct ParamSpec {
  using Choices = std::array<const char*, 8>;

  Interval range;        ///< The valid values of a numeric parameter.
  Choices choices = {};  ///< The names of an enumeration's values, in order, followed by nulls.
  /// Replaces an empty value. Without one, the parameter stays empty or is resolved from the data.
  std::optional<double> default_value;
  CacheScope cache_scope = CacheScope::kBins;
  bool is_in_checkpoint_key = true;
  /// Why distributed training rejects a value other than the default. Null if it accepts any.
  const char* not_distributable_reason = "it has no distributed implementation";
  double max_distributable_value = -Interval::kInfinity;  ///< Larger values are rejected.

  ParamSpec& at_least(double min) { return set(range.min, min); }
  ParamSpec& at_most(double max) { return set(range.max, max); }
  ParamSpec& above(double min) { return at_least(min).set(range.excludes_min, true); }
  ParamSpec& below(double max) { return at_most(max).set(range.excludes_max, true); }
  ParamSpec& one_of(Choices names) { return set(choices, names); }
  template <class Value>
  ParamSpec& defaults_to(Value value) {
    return set(default_value, static_cast<double>(value));
  }
  ParamSpec& in_cache_scope(CacheScope scope) { return set(cache_scope, scope); }
  ParamSpec& not_in_checkpoint_key() { return set(is_in_checkpoint_key, false); }
  ParamSpec& distributable() { return set(not_distributable_reason, nullptr); }
  ParamSpec& not_distributable(const char* reason) { return set(not_distributable_reason, reason); }
  ParamSpec& distributable_up_to(double max, const char* reason) {
    return not_distributable(reason).set(max_distributable_value, max);
  }

 private:
  template <class Field, class Value>
  ParamSpec& set(Field& field, Value value) {
    field = value;
    return *this;
  }
};

}  // namespace hornbeam
