// Saves and loads model files. Saving writes a temporary file and renames it, so that a failure
// leaves any existing file unchanged.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

#include "hornbeam/model.hpp"
#include "model/format/serialization.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

void check_io(bool succeeded, const fs::path& path) {
  if (!succeeded) throw fs::filesystem_error("model file", path, {errno, std::generic_category()});
}

}  // namespace

void save_model(const Model& model, const Attachments& attachments, const fs::path& path) {
  const std::string bytes = write_model(model, attachments);
  // Renaming onto a symbolic link or a device would replace it, rather than write to it.
  const fs::path target = fs::weakly_canonical(path);
  const fs::file_status target_status = fs::status(target);
  require(!fs::is_other(target_status), "cannot save to ", path, ": it is not a regular file");
  const fs::path temporary_path =
      target.parent_path() / (".hornbeam-" + std::to_string(std::random_device()()));
  const File file(std::fopen(temporary_path.c_str(), "wbx"));
  check_io(file != nullptr, path);
  try {
    if (fs::is_regular_file(target_status))
      fs::permissions(temporary_path, target_status.permissions());
    check_io(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                 std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
                 std::rename(temporary_path.c_str(), target.c_str()) == 0,
             path);
  } catch (...) {
    std::remove(temporary_path.c_str());
    throw;
  }
}

Model load_model(const fs::path& path, Attachments& attachments) {
  const File file(std::fopen(path.c_str(), "rb"));
  check_io(file != nullptr, path);
  std::string bytes;
  char block[1 << 14];
  // Stop after one block if the magic number does not match, since the file may be large.
  do {
    bytes.append(block, std::fread(block, 1, sizeof block, file.get()));
    check_io(!std::ferror(file.get()), path);
  } while (!std::feof(file.get()) && bytes.compare(0, kModelMagic.size(), kModelMagic) == 0);
  try {
    return read_model(bytes, attachments);
  } catch (const InvalidInput& error) {
    throw_invalid_input("cannot load ", path, ": ", error.what());
  }
}

void Model::save(const fs::path& path) const { save_model(*this, {}, path); }

Model Model::load(const fs::path& path) {
  Attachments ignored;
  return load_model(path, ignored);
}

}  // namespace hornbeam
