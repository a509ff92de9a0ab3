// A checkpoint is an ordinary model file with the completed rounds, plus a key that identifies its
// run. The key is a list of named hashes of the parameters and the data. Replaying the rounds
// restores all other training state.
#pragma once

#include <filesystem>

#include "boosting/core/boosting_task.hpp"
#include "hornbeam/error.hpp"

namespace hornbeam {

/// The checkpoint was written by a run with other data or parameters.
struct CheckpointMismatch : InvalidInput {
  using InvalidInput::InvalidInput;
};

/// In distributed training, only worker 0 accesses the file.
class Checkpoint {
 public:
  /// `user_params` are the parameters of `task` before they were resolved.
  Checkpoint(std::filesystem::path path, const BoostingTask& task,
             const BoostingParams& user_params);

  /// Returns nothing if the file does not exist. Throws `CheckpointMismatch` if its key differs.
  std::optional<Model> load() const;
  void save(const Model& model) const;

 private:
  struct KeyEntry {
    std::string name;
    std::uint64_t hash;
    bool may_be_absent;  // True for a parameter at its default, which an older version may lack.
  };

  /// Sets `is_x_unverified` if the hash of X differs, but an older binning algorithm could explain
  /// that.
  std::optional<Model> read_file(bool& is_x_unverified) const;
  bool is_version_1_default(const std::string& name, std::uint64_t saved_hash) const;
  void require_match(bool matches, const std::string& name) const;

  std::filesystem::path path_;
  const BoostingTask& task_;
  const RowDistribution& distribution_;
  bool has_automatic_min_samples_leaf_;
  std::vector<KeyEntry> key_;
};

/// Returns the vocabularies of the checkpoint at `path`, or none if the file does not exist. A
/// resumed run keeps them, even if the version that wrote them selected categories by other rules.
std::map<std::uint32_t, Vocabulary> load_checkpoint_vocabularies(
    const std::filesystem::path& path, const RowDistribution& distribution);

}  // namespace hornbeam
