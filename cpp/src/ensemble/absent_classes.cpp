#include "ensemble/absent_classes.hpp"

#include "util/check.hpp"

namespace hornbeam {
namespace {

constexpr double kAbsentBaseScore = -1000;

}  // namespace

std::vector<bool> find_absent_classes(const Examples& examples, const Model& model) {
  if (model.classes.size() != 1) return {};
  std::vector<std::size_t> row_counts(count_labels(model.classes[0]));
  for (std::size_t i = 0; i < examples.size(); ++i)
    ++row_counts.at(static_cast<std::size_t>(examples.target(i)));
  examples.distribution.all_reduce(row_counts);
  std::vector<bool> is_absent;
  for (const std::size_t row_count : row_counts) is_absent.push_back(row_count == 0);
  return is_absent;
}

void exclude_absent_classes(const std::vector<bool>& is_absent, bool is_warm_start, Model& model) {
  for (std::size_t i = 0; model.link == Link::kSoftmax && i < is_absent.size(); ++i) {
    if (is_absent[i] && !is_warm_start) model.base_scores[i] = kAbsentBaseScore;
    require(is_absent[i] || model.base_scores[i] != kAbsentBaseScore,
            "warm_start cannot learn the class at index ", i,
            " of classes_, which had no weight in the first fit; fit without warm_start");
  }
}

}  // namespace hornbeam
