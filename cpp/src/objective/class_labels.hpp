// Formats class labels for error messages, and checks that a classifier has classes to separate.
#pragma once

#include <algorithm>
#include <string>

#include "hornbeam/model.hpp"
#include "util/check.hpp"

namespace hornbeam {

/// Returns the label at `index` as Python would print it.
inline std::string format_class_label(const ClassLabels& labels, std::size_t index) {
  if (const auto* texts = std::get_if<std::vector<std::string>>(&labels))
    return "'" + (*texts)[index] + "'";
  if (const auto* flags = std::get_if<std::vector<bool>>(&labels))
    return (*flags)[index] ? "True" : "False";
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(17);
  std::visit([&](const auto& values) { text << values[index]; }, labels);
  return text.str();
}

/// `is_absent` tells for each class whether all its rows have weight 0.
inline void check_several_classes(const ClassLabels& labels, const std::vector<bool>& is_absent,
                                  const char* learner_name) {
  if (std::count(is_absent.begin(), is_absent.end(), false) != 1) return;
  const auto index = std::find(is_absent.begin(), is_absent.end(), false) - is_absent.begin();
  const bool has_absent_classes = is_absent.size() > 1;
  throw_invalid_input("y has only one class", has_absent_classes ? " with a weight above 0" : "",
                      ", ", format_class_label(labels, static_cast<std::size_t>(index)), "; ",
                      learner_name, " needs at least two, so ",
                      has_absent_classes ? "check sample_weight and class_weight"
                                         : "include rows of another class");
}

}  // namespace hornbeam
