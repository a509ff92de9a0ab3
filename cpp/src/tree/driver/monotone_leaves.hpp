// Makes a finished tree monotone, whatever gave its leaves their values.
#pragma once

#include <cstdint>
#include <vector>

#include "hornbeam/executor.hpp"
#include "hornbeam/model.hpp"

namespace hornbeam {

/// Two leaves are in order if a row can move from one to the other by a constrained feature alone.
/// Those that are out of order are pooled at their weighted mean, the worst first. This restricts a
/// tree far less than bounds on whole subtrees do.
///
/// `directions` are by column. `values` and the positive `weights` are by leaf.
void enforce_monotone_constraints(const Tree& tree, const std::vector<std::int8_t>& directions,
                                  std::vector<double> weights, std::vector<double>& values,
                                  Executor& executor);

}  // namespace hornbeam
