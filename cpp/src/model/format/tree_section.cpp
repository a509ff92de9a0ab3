#include "model/format/tree_section.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/error_context.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

constexpr int kCacheIndexBits = 14;
constexpr std::size_t kMinNodeBytes = 2, kMinTreeBytes = 6 + kMinNodeBytes;

/// The low two bits of a packed number's varint. The other bits hold the integer or cache slot.
enum NumberEncoding : std::uint8_t { kInteger, kCacheHit, kCacheInsert, kUncached };

/// The first byte of a node holds its NodeType in the low two bits, and these flags above them.
constexpr std::uint8_t kTypeMask = 3, kMissingLeft = 4, kReusesValues = 8, kHasImputedValues = 16;

class TreeWriter {
 public:
  explicit TreeWriter(ByteWriter& out) : out_(out) {}

  void write_tree(const Tree& tree) {
    out_.write_varint(tree.first_output);
    out_.write_varint(tree.n_outputs);
    write_number(tree.weight);
    out_.write_varint(tree.nodes.size());
    n_value_rows_ = 0;
    for (const Node& node : tree.nodes) write_node(tree, node);
    out_.write_varint(tree.leaf_sample_ends.size());
    std::uint32_t start = 0;
    for (const std::uint32_t end : tree.leaf_sample_ends)
      out_.write_varint(end - std::exchange(start, end));
    out_.write_varint(tree.leaf_samples.size());
    for (const double sample : tree.leaf_samples) write_cached_number(sample);
  }

 private:
  static bool is_small_integer(double number) {
    return !std::signbit(number) && number < 0x1p32 &&
           number == static_cast<double>(static_cast<std::int64_t>(number));
  }

  void write_number(double number) {
    if (is_small_integer(number)) return out_.write_varint(static_cast<std::uint64_t>(number) << 2);
    out_.write_varint(kUncached);
    out_.write(number);
  }

  /// Writes a number that is likely to occur again.
  void write_cached_number(double number) {
    if (is_small_integer(number)) return write_number(number);
    const auto bits = bit_cast<std::uint64_t>(number);
    const std::uint64_t slot = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15 >> (64 - kCacheIndexBits);
    const bool is_cached = std::exchange(cache_[slot], bits) == bits;
    out_.write_varint(slot << 2 | (is_cached ? kCacheHit : kCacheInsert));
    if (!is_cached) out_.write(number);
  }

  void write_categorical_split(const CategoricalSplit& split) {
    out_.write_varint(split.column);
    out_.write_fields(split.n_branches, split.default_branch);
    out_.write_varint(split.categories.size());
    for (std::size_t i = 0; i < split.categories.size(); ++i) {
      const std::uint64_t delta = split.categories[i] - (i ? split.categories[i - 1] : 0);
      out_.write_varint(delta * split.n_branches + split.branches[i]);
    }
  }

  void write_node(const Tree& tree, const Node& node) {
    const bool reuses_values = node.is_leaf() && node.operand < n_value_rows_;
    const bool has_imputed_values =
        node.type == NodeType::kOblique &&
        std::any_of(tree.projections[node.operand].begin(), tree.projections[node.operand].end(),
                    [](const ProjectionTerm& term) { return term.has_imputed_value(); });
    out_.write(static_cast<std::uint8_t>(
        static_cast<int>(node.type) | reuses_values * kReusesValues |
        has_imputed_values * kHasImputedValues | node.missing_left * kMissingLeft));
    write_number(node.cover);
    if (reuses_values) return out_.write_varint(node.operand);
    if (node.is_leaf()) {
      ++n_value_rows_;
      for (std::size_t k = 0; k < tree.n_outputs; ++k) write_number(tree.get_leaf_values(node)[k]);
      return;
    }
    write_number(node.gain);
    if (node.type == NodeType::kCategorical)
      return write_categorical_split(tree.categorical_splits[node.operand]);
    if (node.type == NodeType::kThreshold) {
      out_.write_varint(node.operand);
      return write_cached_number(node.threshold);
    }
    out_.write_varint(tree.projections[node.operand].size());
    for (const ProjectionTerm& term : tree.projections[node.operand]) {
      out_.write_varint(term.feature);
      if (!has_imputed_values) {
        write_number(term.weight);
        continue;
      }
      // Projections with imputed values are shared by many splits, so their numbers repeat.
      write_cached_number(term.weight);
      write_cached_number(term.imputed_value);
    }
    write_number(node.threshold);
  }

  ByteWriter& out_;
  std::vector<std::uint64_t> cache_ = std::vector<std::uint64_t>(1 << kCacheIndexBits);
  std::size_t n_value_rows_ = 0;
};

/// A separate function with value parameters keeps the callers small enough to inline.
[[noreturn, gnu::noinline]] void throw_too_large(const char* field, std::uint64_t value,
                                                 std::uint64_t max_value) {
  throw_invalid_input(field, " must be at most ", max_value, "; got ", value);
}

class TreeReader {
 public:
  explicit TreeReader(ByteReader& in) : in_(in) {}

  void read_tree(Tree& tree) {
    tree.first_output = read_index("first_output", UINT32_MAX);
    tree.n_outputs = read_index("n_outputs", UINT32_MAX);
    tree.weight = read_number();
    tree.nodes.resize(in_.read_varint_count(kMinNodeBytes));
    n_value_rows_ = 0;
    std::size_t n_leaves = 0, n_reached = 1;
    for_each_with_location(tree.nodes, "node", [&](Node& node, std::size_t) {
      read_node(tree, node);
      node.index = static_cast<std::uint32_t>(node.is_leaf() ? n_leaves++ : n_reached);
      n_reached += tree.n_children(node);
    });
    tree.leaf_values.shrink_to_fit();
    tree.leaf_sample_ends.resize(in_.read_varint_count(1));
    std::uint32_t start = 0;
    for (std::uint32_t& end : tree.leaf_sample_ends) {
      end = start + read_index("the sample count", UINT32_MAX - start);
      start = end;
    }
    tree.leaf_samples.resize(in_.read_varint_count(1));
    for (double& sample : tree.leaf_samples) sample = read_number();
  }

 private:
  std::uint32_t read_index(const char* field, std::uint64_t max_value = kMaxTreeNodes - 1) {
    const std::uint64_t index = in_.read_varint();
    if (index > max_value) throw_too_large(field, index, max_value);
    return static_cast<std::uint32_t>(index);
  }

  double read_number() {
    const std::uint64_t packed = in_.read_varint(), payload = packed >> 2;
    if (packed % 4 == kInteger) return static_cast<double>(payload);
    if (packed % 4 == kUncached) return in_.read<double>();
    if (payload >= cache_.size()) throw_too_large("the cache slot", payload, cache_.size() - 1);
    return packed % 4 == kCacheHit ? cache_[payload] : cache_[payload] = in_.read<double>();
  }

  CategoricalSplit read_categorical_split() {
    CategoricalSplit split;
    split.column = read_index("the column index");
    split.n_branches = in_.read<std::uint8_t>();
    require(split.n_branches >= 2, "n_branches must be at least 2; got ", int{split.n_branches});
    split.default_branch = in_.read<std::uint8_t>();
    std::uint64_t category = 0;
    for (std::size_t remaining = in_.read_varint_count(1); remaining > 0; --remaining) {
      const std::uint64_t packed = in_.read_varint();
      category += packed / split.n_branches;
      if (category > UINT32_MAX) throw_too_large("a category", category, UINT32_MAX);
      split.categories.push_back(static_cast<std::uint32_t>(category));
      split.branches.push_back(static_cast<std::uint8_t>(packed % split.n_branches));
    }
    return split;
  }

  void read_node(Tree& tree, Node& node) {
    const auto flags = in_.read<std::uint8_t>();
    node.type = static_cast<NodeType>(flags & kTypeMask);
    node.missing_left = flags & kMissingLeft;
    require(!(flags & ~(kTypeMask | (node.is_leaf() ? kReusesValues : kMissingLeft) |
                        (node.type == NodeType::kOblique ? kHasImputedValues : 0))),
            "unknown node type and flags ", int{flags});
    node.cover = read_number();
    if (flags & kReusesValues) {
      const std::uint32_t row = read_index("the leaf value row");
      node.operand = row;
      return require(row < n_value_rows_, "leaf value row ", row,
                     " is out of range; the preceding leaves have ", n_value_rows_, " rows");
    }
    if (node.is_leaf()) {
      node.operand = n_value_rows_++;
      for (std::size_t k = 0; k < tree.n_outputs; ++k) tree.leaf_values.push_back(read_number());
      return;
    }
    node.gain = read_number();
    if (node.type == NodeType::kCategorical) {
      node.operand = static_cast<std::uint32_t>(tree.categorical_splits.size());
      return tree.categorical_splits.push_back(read_categorical_split());
    }
    if (node.type == NodeType::kThreshold) {
      node.operand = read_index("the feature index");
    } else {
      node.operand = static_cast<std::uint32_t>(tree.projections.size());
      for (ProjectionTerm& term : tree.projections.emplace_back(in_.read_varint_count(2))) {
        term = {read_index("the feature index"), read_number()};
        if (flags & kHasImputedValues) term.imputed_value = read_number();
      }
    }
    node.threshold = read_number();
  }

  ByteReader& in_;
  std::vector<double> cache_ = std::vector<double>(1 << kCacheIndexBits);
  std::uint32_t n_value_rows_ = 0;
};

}  // namespace

void write_trees(const Model& model, ByteWriter& out) {
  out.write(model.trees_per_round);
  out.write_count(model.trees.size());
  constexpr std::size_t kTypicalNodeBytes = 18;
  std::size_t n_nodes = 0;
  for (const Tree& tree : model.trees) n_nodes += tree.nodes.size();
  out.reserve(n_nodes * kTypicalNodeBytes);
  TreeWriter writer(out);
  for (const Tree& tree : model.trees) writer.write_tree(tree);
}

void read_trees(ByteReader& in, Model& model) {
  model.trees_per_round = in.read<std::uint32_t>();
  model.trees.resize(in.read_count(kMinTreeBytes));
  TreeReader reader(in);
  for_each_with_location(model.trees, "tree",
                         [&](Tree& tree, std::size_t) { reader.read_tree(tree); });
}

}  // namespace hornbeam
