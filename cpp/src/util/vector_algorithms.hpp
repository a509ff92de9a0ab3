// Provides whole-vector forms of standard algorithms, which C++17 offers only for iterator pairs.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace hornbeam {

template <class Items, class Value>
bool contains_value(const Items& items, const Value& value) {
  return std::find(items.begin(), items.end(), value) != items.end();
}

template <class Items, class Predicate>
bool contains_if(const Items& items, Predicate predicate) {
  return std::any_of(items.begin(), items.end(), predicate);
}

template <class Items, class Predicate>
void erase_matching(Items& items, Predicate predicate) {
  items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
}

template <class Items>
void sort_and_deduplicate(Items& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

/// Returns 0, 1, ..., `count - 1`.
template <class Index>
std::vector<Index> make_indices(std::size_t count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace hornbeam
