#include "tests/fuzz/scratch_folder.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <string>
#include <system_error>

namespace fenc {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "fenc-fuzz-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = name;
}

ScratchFolder::~ScratchFolder() { std::filesystem::remove_all(path_); }

std::filesystem::path ScratchFolder::Write(std::string_view name, std::string_view bytes) const {
  std::filesystem::path file = path_ / name;
  // Truncating it instead would make ext4 write each version to the disk.
  std::filesystem::remove(file);
  std::ofstream stream;
  stream.exceptions(std::ios::failbit | std::ios::badbit);
  stream.open(file, std::ios::binary);
  stream << bytes << std::flush;
  return file;
}

}  // namespace fenc
