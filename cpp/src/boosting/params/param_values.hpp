// Uniform access to the values of parameters, whatever their types, for the code that iterates over
// `BoostingParams::for_each_param`.
#pragma once

#include <type_traits>

#include "hornbeam/boosting.hpp"
#include "util/digest.hpp"

namespace hornbeam {

inline Digest& operator<<(Digest& digest, const ColumnChoice& choice) {
  return digest << choice.is_automatic << choice.columns;
}

/// Returns a number, flag or enumerator as a double. Returns nothing for a list or an empty value.
template <class Value>
std::optional<double> get_numeric_value(const Value& value) {
  if constexpr (std::is_scalar_v<Value>) return static_cast<double>(value);
  return std::nullopt;
}

template <class Value>
std::optional<double> get_numeric_value(const std::optional<Value>& value) {
  return value ? get_numeric_value(*value) : std::nullopt;
}

/// Returns whether `field` is unset, or is set to the default value in `spec`.
template <class Field>
bool has_default_value(const BoostingParams& params, Field field, const ParamSpec& spec) {
  static const BoostingParams kUnset;
  return params.*field == kUnset.*field ||
         (spec.default_value && get_numeric_value(params.*field) == spec.default_value);
}

}  // namespace hornbeam
