// Retains the sparse segments with the highest gains, each with its best gain. The result does not
// depend on the order of insertion.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace hornbeam {

class TopSegments {
 public:
  static constexpr std::size_t kCapacity = 8;  // Changing this changes trained models.

  struct Item {
    double gain;
    std::uint32_t segment;

    /// The better item sorts first.
    bool operator<(const Item& other) const {
      return gain != other.gain ? gain > other.gain : segment < other.segment;
    }
  };

  const std::vector<Item>& items() const { return items_; }
  /// Callers should skip items whose gain is below this.
  double min_gain() const { return min_gain_; }

  void insert(Item item) {
    const auto existing = std::find_if(items_.begin(), items_.end(),
                                       [&](Item other) { return other.segment == item.segment; });
    if (existing != items_.end()) {
      if (!(item < *existing)) return;
      items_.erase(existing);
    }
    items_.insert(std::upper_bound(items_.begin(), items_.end(), item), item);
    if (items_.size() > kCapacity) items_.pop_back();
    if (items_.size() == kCapacity) min_gain_ = items_.back().gain;
  }

 private:
  std::vector<Item> items_;
  double min_gain_ = std::numeric_limits<double>::min();
};

}  // namespace hornbeam
