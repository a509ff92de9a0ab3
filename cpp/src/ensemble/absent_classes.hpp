// A class is absent if no row of positive weight has it. It keeps its output, with probability 0.
#pragma once

#include "data/examples.hpp"

namespace hornbeam {

/// Returns whether each class is absent. It is empty unless `model` classifies one target.
std::vector<bool> find_absent_classes(const Examples& examples, const Model& model);

/// Gives the absent classes of a softmax model a base score whose probability underflows. A warm
/// start keeps its base scores, so it throws if a class that was absent now has rows.
void exclude_absent_classes(const std::vector<bool>& is_absent, bool is_warm_start, Model& model);

}  // namespace hornbeam
