#include "support/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "support/error.hpp"

namespace tiletune {
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_in_place(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (file) file.close();
  return file ? std::error_code() : last_error();
}

std::error_code write_and_rename(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::filesystem::path partial = path.string() + ".partial-" + std::to_string(gettid());
  std::error_code error = write_in_place(partial, bytes);
  if (!error) std::filesystem::rename(partial, path, error);
  if (error) std::filesystem::remove(partial, ignored);
  return error;
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 1 << 16> chunk{}; file && bytes.size() <= most_bytes;) {
    file.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), file.gcount());
  }
  if (bytes.size() > most_bytes) {
    throw bad_input(path.string() + ": the file is larger than the limit of " + std::to_string(most_bytes >> 20) +
                    " MiB; check that it is the right one, or split it");
  }
  if (!file.eof()) {
    throw bad_input(path.string() + ": cannot read the file (" + last_error().message() + "); check the path");
  }
  return bytes;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  // Renaming would replace a link, a pipe or a device, which are meant to be written through.
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::symlink_status(path, error);
  const bool is_special = std::filesystem::exists(status) && !std::filesystem::is_regular_file(status);
  error = is_special ? write_in_place(path, bytes) : write_and_rename(path, bytes);
  if (error) {
    throw failure("cannot write " + path.string() + " (" + error.message() + "); check the path and the free space");
  }
}

}  // namespace tiletune
