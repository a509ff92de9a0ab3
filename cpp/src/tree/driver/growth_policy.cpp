#include "tree/driver/growth_policy.hpp"

#include <algorithm>
#include <queue>

namespace hornbeam {
namespace {

std::vector<NodeId> with_splits(const GrowingTree& tree, std::vector<NodeId> nodes) {
  const auto has_none = [&](NodeId node) { return !tree[node].split; };
  nodes.erase(std::remove_if(nodes.begin(), nodes.end(), has_none), nodes.end());
  return nodes;
}

std::size_t added_leaves(const GrowingNode& node) { return node.split.n_branches() - 1; }

/// Splits every node that can be, the newest first and a few thousand rows at a time, so that a
/// subtree is finished while its rows are in cache.
class DepthFirst final : public GrowthPolicy {
 public:
  explicit DepthFirst(std::size_t n_workers)
      : batch_rows_(n_workers == 1 ? 1024 : 4096 * n_workers) {}

  std::vector<NodeId> select_next_batch(GrowingTree& tree,
                                        const std::vector<NodeId>& searched) override {
    for (const NodeId node : searched) {
      if (tree[node].split) waiting_.push_back(node);
    }
    auto first = waiting_.end();
    for (std::size_t n_rows = 0; first != waiting_.begin(); --first) {
      GrowingNode& node = tree[first[-1]];
      n_rows += node.n_rows;
      if (n_rows > batch_rows_ && first != waiting_.end()) break;
      node.is_internal = true;
    }
    std::vector<NodeId> batch(first, waiting_.end());
    waiting_.erase(first, waiting_.end());
    return batch;
  }

 private:
  std::size_t batch_rows_;
  std::vector<NodeId> waiting_;
};

/// Splits whole levels. Where the leaves run out in mid-level, a level-wise tree takes the best
/// splits, and a symmetric one stops short of the level.
class ByLevel final : public GrowthPolicy {
 public:
  ByLevel(std::size_t max_leaves, bool whole_levels_only)
      : max_leaves_(max_leaves), whole_levels_only_(whole_levels_only) {}

  std::vector<NodeId> select_next_batch(GrowingTree& tree,
                                        const std::vector<NodeId>& searched) override {
    std::size_t room = max_leaves_ - 1, n_wanted = 0;
    for (GrowingNode& node : tree) {
      node.is_internal = node.has_children();
      if (node.is_internal) room -= added_leaves(node);
    }
    std::vector<NodeId> batch = with_splits(tree, searched);
    for (const NodeId node : batch) n_wanted += added_leaves(tree[node]);
    if (n_wanted <= room) return batch;
    std::stable_sort(batch.begin(), batch.end(),
                     [&](NodeId a, NodeId b) { return tree[a].split.gain > tree[b].split.gain; });
    std::vector<NodeId> best;
    for (const NodeId node : batch) {
      if (whole_levels_only_ || added_leaves(tree[node]) > room) continue;
      room -= added_leaves(tree[node]);
      best.push_back(node);
    }
    return best;
  }

 private:
  std::size_t max_leaves_;
  bool whole_levels_only_;
};

/// Always splits the leaf with the greatest gain. One node at a time would starve the threads, so
/// a batch also holds nodes whose turn will probably come. Their splits join the tree only when it
/// does, so a wrong guess costs time and changes nothing.
class LeafWise final : public GrowthPolicy {
 public:
  explicit LeafWise(std::size_t max_leaves) : max_leaves_(max_leaves) {}

  std::vector<NodeId> select_next_batch(GrowingTree& tree,
                                        const std::vector<NodeId>& searched) override {
    if (tree.size() == 1) start(tree);
    while (!queue_.is_done(max_leaves_)) {
      GrowingNode& node = tree[queue_.best()];
      if (queue_.n_leaves() + added_leaves(node) > max_leaves_) {
        queue_.drop_best();
        continue;
      }
      if (!node.has_children()) break;
      node.is_internal = true;
      least_gain_ = std::min(least_gain_, node.split.gain);
      queue_.split_best(tree);
    }
    if (queue_.is_done(max_leaves_)) return {};
    for (const NodeId node : searched) {
      if (tree[node].split.gain < kHopeless * likely_gain_) tree[node].histogram = {};
    }
    return look_ahead(tree);
  }

 private:
  /// Below this share of the likely gain, a node's histogram is not worth its memory.
  static constexpr double kHopeless = 0.5;

  /// The leaves that can be split, best first. Ties go to the one that has waited longest.
  class Queue {
   public:
    void add(const GrowingTree& tree, NodeId node) {
      if (tree[node].split) heap_.push({tree[node].split.gain, n_added_++, node});
    }

    bool is_done(std::size_t max_leaves) const { return heap_.empty() || n_leaves_ >= max_leaves; }
    std::size_t n_leaves() const { return n_leaves_; }
    NodeId best() const { return heap_.top().node; }

    void split_best(const GrowingTree& tree) {
      const GrowingNode& node = tree[best()];
      drop_best();
      n_leaves_ += added_leaves(node);
      for (NodeId i = 0; i < node.children().size(); ++i) add(tree, node.first_child + i);
    }

    void drop_best() { heap_.pop(); }

   private:
    struct Entry {
      double gain;
      std::uint32_t arrival;
      NodeId node;

      bool operator<(const Entry& other) const {
        return gain != other.gain ? gain < other.gain : arrival > other.arrival;
      }
    };

    std::priority_queue<Entry> heap_;
    std::uint32_t n_added_ = 0;
    std::size_t n_leaves_ = 1;
  };

  void start(const GrowingTree& tree) {
    // The last tree's weakest split foretells this one's.
    likely_gain_ = queue_.n_leaves() == max_leaves_ ? least_gain_ : 0;
    least_gain_ = tree[kRoot].split.gain;
    queue_ = {};
    queue_.add(tree, kRoot);
  }

  std::vector<NodeId> look_ahead(const GrowingTree& tree) const {
    const std::size_t room = max_leaves_ - queue_.n_leaves();
    const std::size_t least_size = 1 + std::min(room, queue_.n_leaves()) / 8;
    // Children of the batch will compete for the same room, so the batch claims half at most.
    const std::size_t horizon = queue_.n_leaves() + ceil_divide(room, 2);
    std::vector<NodeId> batch;
    for (Queue ahead = queue_; !ahead.is_done(horizon); ahead.split_best(tree)) {
      const GrowingNode& node = tree[ahead.best()];
      if (node.has_children()) continue;
      if (batch.size() >= least_size && node.split.gain < likely_gain_) break;
      batch.push_back(ahead.best());
    }
    return batch;
  }

  std::size_t max_leaves_;
  Queue queue_;
  double least_gain_ = 0;
  double likely_gain_ = 0;
};

}  // namespace

std::unique_ptr<GrowthPolicy> make_level_wise_policy(std::size_t max_leaves,
                                                     bool whole_levels_only) {
  return std::make_unique<ByLevel>(max_leaves, whole_levels_only);
}

std::unique_ptr<GrowthPolicy> make_leaf_wise_policy(std::size_t max_leaves) {
  return std::make_unique<LeafWise>(max_leaves);
}

std::unique_ptr<GrowthPolicy> make_depth_first_policy(std::size_t n_workers) {
  return std::make_unique<DepthFirst>(n_workers);
}

}  // namespace hornbeam
