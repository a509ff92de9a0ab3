#include "boosting/checkpoint/checkpoint.hpp"

#include "boosting/params/param_values.hpp"
#include "boosting/params/resolve_params.hpp"
#include "hornbeam/gather.hpp"
#include "model/conditions.hpp"
#include "model/format/serialization.hpp"
#include "util/byte_stream.hpp"
#include "util/check.hpp"
#include "util/digest.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

// Files store this tag and the names of all key entries, so they must not change.
const char* const kSectionTag = "ckpt";
const char* const kIsDistributedName = "being on a cluster";
const char* const kBinningVersionName = "binning version";
/// Increment this when the same X gets different bins. Version 1 did not store the number.
constexpr std::uint64_t kBinningVersion = 2;

using SavedKey = std::vector<std::pair<std::string, std::uint64_t>>;

SavedKey read_key(const std::string& section) {
  SavedKey key;
  for (ByteReader reader(section); !reader.at_end();)
    key.push_back({reader.read<std::string>(), reader.read<std::uint64_t>()});
  return key;
}

/// Removes the first entry called `name`, if there is one, and returns its value.
std::optional<std::uint64_t> extract_entry(SavedKey& key, const std::string& name) {
  const auto entry =
      std::find_if(key.begin(), key.end(), [&](const auto& item) { return item.first == name; });
  if (entry == key.end()) return std::nullopt;
  const std::uint64_t value = entry->second;
  key.erase(entry);
  return value;
}

template <class Value>
std::uint64_t compute_hash(const Value& value) {
  return (Digest() << value).bits();
}

void hash_bins(Digest& digest, const BinnedTable& table) {
  const BinView* views = table.get_bin_views(table.n_rows());
  for (const std::uint32_t column : table.splittable_columns()) {
    digest << column << table.bin_mapper(column).centers();
    digest.add_bytes(views[column].data, views[column].stride * table.n_rows());
  }
  const SparseColumns& sparse = table.sparse();
  for (std::size_t i = 0; i < sparse.size(); ++i) digest << sparse[i].column << sparse[i].end;
  for (std::size_t entry = 0; entry < sparse.n_entries(); ++entry)
    digest << sparse.sample_index(entry) << sparse.bin(entry);
}

/// Returns a hash of `table` that does not depend on how its rows are assigned to workers.
std::uint64_t compute_distributed_hash(const Examples& examples, const TableView& table) {
  std::uint64_t sum = 0;
  std::vector<double> values(examples.size());
  for (std::size_t column = 0; column < table.n_columns(); ++column) {
    read_column(table.column(column), examples.rows.indices(), {0, values.size()}, values.data());
    for (const auto& partition : examples.distribution.get_local_partitions(values.size())) {
      for (std::size_t i = partition.sample_range.begin; i < partition.sample_range.end; ++i)
        sum += RandomKey(column)[i + partition.global_offset][bit_cast<std::uint64_t>(values[i])]
                   .bits();
    }
  }
  return examples.distribution.all_reduce_sum(sum);
}

/// Returns the `model` of worker 0 on every worker.
std::optional<Model> broadcast_model(std::optional<Model> model,
                                     const RowDistribution& distribution) {
  if (!distribution.is_distributed()) return model;
  const std::string local_bytes = model ? model->to_bytes() : "";
  const std::string_view bytes = distribution.all_gather_bytes(local_bytes)[0];
  return bytes.empty() ? std::nullopt : std::optional(Model::from_bytes(bytes));
}

/// Returns whether the training rows reproduce the node covers of the first tree of `model`. Only
/// threshold splits on numeric columns are followed, because they need no encoding.
bool matches_node_covers(const Model& model, const BoostingTask& task) {
  const Examples& examples = task.training;
  if (model.schema.n_columns != task.model.schema.n_columns ||
      model.schema.names != task.model.schema.names ||
      model.schema.kinds != task.model.schema.kinds)
    return false;
  const std::vector<Node>& nodes = model.trees.at(0).nodes;
  const auto is_numeric_split = [&](const Node& node) {
    return node.type == NodeType::kThreshold && node.operand < model.schema.n_columns;
  };
  std::vector<double> covers(nodes.size());
  double squared_weight = 0;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    squared_weight += examples.weight(i) * examples.weight(i);
    for (std::size_t node_index = 0;;) {
      const Node& node = nodes[node_index];
      covers[node_index] += examples.weight(i);
      if (!is_numeric_split(node)) break;
      const double value =
          read_number(examples.table.features.column(node.operand), examples.rows[i]);
      node_index = node.index + goes_right(value, node.threshold, node.missing_left);
    }
  }
  examples.distribution.all_reduce(covers);
  // Covers have sampling error with `subsample`, and workers keep only one value for each bin.
  const double sampling_error =
      std::sqrt(examples.distribution.all_reduce_sum(squared_weight) / *task.params.subsample) /
      covers[0];
  const double tolerance = (task.params.subsample < 1.0 ? 3 * sampling_error : 0) +
                           (examples.distribution.is_distributed() ? 0.05 : 1e-9);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!is_numeric_split(nodes[i]) || covers[i] == 0) continue;
    for (const std::size_t child : {nodes[i].index, nodes[i].index + 1}) {
      if (std::abs(covers[child] / covers[0] - nodes[child].cover / nodes[0].cover) > tolerance)
        return false;
    }
  }
  return true;
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path path, const BoostingTask& task,
                       const BoostingParams& user_params)
    : path_(std::move(path)),
      task_(task),
      distribution_(task.training.distribution),
      has_automatic_min_samples_leaf_(task.params.min_samples_leaf ==
                                      choose_min_samples_leaf(task.params, task.table())) {
  const BoostingParams& params = task.params;
  BoostingParams::for_each_param([&](const char* name, auto field, const ParamSpec& spec) {
    if (spec.is_in_checkpoint_key)
      key_.push_back(
          {name, compute_hash(params.*field), has_default_value(user_params, field, spec)});
  });
  const auto add_entry = [&](const char* name, const auto& value) {
    key_.push_back({name, compute_hash(value), false});
  };
  // This is the second entry called "loss". Entries with the same name are matched in order.
  add_entry("loss", params.custom_loss != nullptr);
  add_entry("metric", params.metrics.empty() ? std::string() : params.metrics[0].name);
  const Examples& examples = task.training;
  Digest labels, features;
  features << task.model.to_bytes();
  if (distribution_.is_distributed()) {
    const LabelledTable& table = examples.table;
    labels << compute_distributed_hash(examples, table.targets);
    if (table.weights)
      labels << compute_distributed_hash(examples, {table.targets.n_rows(), *table.weights});
    if (table.offsets) labels << compute_distributed_hash(examples, *table.offsets);
    features << compute_distributed_hash(examples, table.features);
  } else {
    hash_bins(features, task.table());
  }
  add_entry(kIsDistributedName, distribution_.is_distributed());
  add_entry("y, sample_weight, offset or groups",
            distribution_.is_distributed() ? labels.bits() : compute_examples_digest(examples));
  add_entry("X", features.bits());
}

void Checkpoint::require_match(bool matches, const std::string& name) const {
  if (matches) return;
  throw CheckpointMismatch("the checkpoint \"" + path_.string() +
                           "\" was written by a run that differs in " + name +
                           "; delete it, or choose another path");
}

/// In version 1, two automatic values depended on neither the table nor the tree size.
bool Checkpoint::is_version_1_default(const std::string& name, std::uint64_t saved_hash) const {
  if (name == "min_samples_leaf")
    return has_automatic_min_samples_leaf_ &&
           saved_hash == compute_hash(std::optional(kDefaultMinSamplesLeaf));
  return name == "max_combinations" && grows_stumps(task_.params) &&
         task_.params.max_combinations == 0;
}

std::optional<Model> Checkpoint::read_file(bool& is_x_unverified) const {
  if (!std::filesystem::exists(path_)) return {};
  Attachments attachments;
  Model model = load_model(path_, attachments);
  require(attachments.count(kSectionTag), path_,
          " is a model, but not a checkpoint; choose another path");
  const auto require_compatible_version = [&](bool is_compatible) {
    require(is_compatible, "the checkpoint ", path_,
            " was written by another version of Hornbeam; "
            "load it as a model and use warm_start, or delete it");
  };
  SavedKey saved_key = read_key(attachments[kSectionTag]);
  const std::uint64_t binning_version = extract_entry(saved_key, kBinningVersionName).value_or(1);
  for (const KeyEntry& entry : key_) {
    const std::optional<std::uint64_t> saved_hash = extract_entry(saved_key, entry.name);
    require_compatible_version(saved_hash || entry.may_be_absent);
    if (!saved_hash || saved_hash == entry.hash) continue;
    is_x_unverified = entry.name == "X" && binning_version != kBinningVersion;
    require_match(
        is_x_unverified || (binning_version == 1 && is_version_1_default(entry.name, *saved_hash)),
        entry.name);
  }
  // Any remaining entry is a parameter that this version does not have.
  require_compatible_version(saved_key.empty());
  return model;
}

std::optional<Model> Checkpoint::load() const {
  bool is_x_unverified = false;
  std::optional<Model> model = broadcast_model(
      distribution_.worker_rank() == 0 ? read_file(is_x_unverified) : std::nullopt, distribution_);
  if (distribution_.all_reduce_any(is_x_unverified))
    require_match(matches_node_covers(*model, task_), "X");
  return model;
}

void Checkpoint::save(const Model& model) const {
  if (distribution_.worker_rank() != 0) return;
  ByteWriter section;
  for (const KeyEntry& entry : key_) {
    section.write(entry.name);
    section.write(entry.hash);
  }
  section.write(std::string(kBinningVersionName));
  section.write(kBinningVersion);
  save_model(model, {{kSectionTag, std::move(section).finish()}}, path_);
}

std::map<std::uint32_t, Vocabulary> load_checkpoint_vocabularies(
    const std::filesystem::path& path, const RowDistribution& distribution) {
  std::optional<Model> model;
  if (distribution.worker_rank() == 0 && std::filesystem::exists(path)) model = Model::load(path);
  model = broadcast_model(std::move(model), distribution);
  if (!model) return {};
  return std::move(model->schema.vocabularies);
}

bool is_distributed_checkpoint(const std::filesystem::path& path) {
  Attachments attachments;
  load_model(path, attachments);
  SavedKey key = read_key(attachments[kSectionTag]);
  return extract_entry(key, kIsDistributedName) == compute_hash(true);
}

}  // namespace hornbeam
