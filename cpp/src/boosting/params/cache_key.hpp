// The part of the bin cache's key that comes from the parameters.
#pragma once

#include "boosting/params/param_values.hpp"

namespace hornbeam {

/// Returns a hash of the parameters that are declared to be in `scope`.
inline std::uint64_t compute_params_key(const BoostingParams& params, CacheScope scope) {
  Digest digest;
  BoostingParams::for_each_param([&](const char*, auto field, const ParamSpec& spec) {
    if (spec.cache_scope == scope) digest << params.*field;
  });
  return digest.bits();
}

}  // namespace hornbeam
