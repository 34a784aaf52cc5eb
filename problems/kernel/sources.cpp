#include "problems/kernel/sources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "problems/value.hpp"
#include "support/files.hpp"

namespace tiletune::custom {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_source_bytes = 1 << 20, most_source_files = 256;

/// As the stored problem will have it, where bytes that are not UTF-8 are replaced.
std::string storable(const std::string& text) {
  return nlohmann::json::parse(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

class Gatherer {
 public:
  explicit Gatherer(const CustomKernel& kernel) : kernel_(kernel) {}

  /// `origin` is a name in the problem's `files`, or else a path. Returns the name that it goes by.
  std::string add(const fs::path& origin) {
    if (const auto known = names_.find(origin); known != names_.end()) return known->second;
    std::string name = origin.filename();
    while (files.contains(name)) name.insert(0, "_");
    names_[origin] = name;
    std::string& text = files[name];

    const auto given = kernel_.files.find(origin);
    const bool is_on_disk = given == kernel_.files.end();
    if (is_on_disk) read.push_back(origin);
    const std::string written = is_on_disk ? read_file(origin, most_source_bytes) : given->second;
    bytes_ += written.size();
    if (bytes_ > most_source_bytes || files.size() > most_source_files) {
      throw bad_input(fmt::format("with its headers it is over the limit of {} MiB or {} files; include less",
                                  most_source_bytes >> 20, most_source_files));
    }
    if (written.find('\0') != std::string::npos) throw bad_input(name + " is not text; save it as UTF-8");
    text = with_includes_added(storable(written), is_on_disk ? origin.parent_path() : "");
    return name;
  }

  std::map<std::string, std::string> files;
  std::vector<fs::path> read;

 private:
  std::string with_includes_added(const std::string& written, const fs::path& folder) {
    constexpr std::string_view byte_order_mark = "\ufeff";
    std::istringstream lines(written.substr(written.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
    std::string text;
    for (std::string line; std::getline(lines, line); text += line + '\n') {
      const std::string name = included_name(line);
      if (name.empty()) continue;
      const std::size_t open = line.find_first_of("\"<");
      const fs::path origin = find(name, line[open] == '"' ? folder : "");
      line.replace(open, name.size() + 2, '<' + (origin.empty() ? name : add(origin)) + '>');
    }
    return text;
  }

  /// Empty for the toolkit's headers, and for those that are missing, which may be under an `#if`.
  [[nodiscard]] fs::path find(const std::string& name, const fs::path& own_folder) const {
    if (kernel_.files.contains(name)) return name;
    std::vector<fs::path> folders(kernel_.include.begin(), kernel_.include.end());
    if (!own_folder.empty()) folders.insert(folders.begin(), own_folder);
    std::error_code ignored;
    for (const fs::path& folder : folders) {
      if (fs::is_regular_file(folder / name, ignored)) return fs::canonical(folder / name, ignored);
    }
    return {};
  }

  const CustomKernel& kernel_;
  std::map<fs::path, std::string> names_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::string included_name(std::string_view line) {
  for (const std::string_view word : {"#", "include"}) {
    line = trimmed(line);
    if (!line.starts_with(word)) return {};
    line.remove_prefix(word.size());
  }
  line = trimmed(line);
  if (!line.starts_with('"') && !line.starts_with('<')) return {};
  const std::size_t end = line.find_first_of("\">", 1);
  return end == std::string_view::npos ? "" : std::string(line.substr(1, end - 1));
}

std::vector<fs::path> gather_sources(CustomKernel& kernel) {
  Gatherer gatherer(kernel);
  try {
    kernel.source =
        gatherer.add(kernel.files.contains(kernel.source) ? fs::path(kernel.source) : fs::absolute(kernel.source));
  } catch (const Error& error) {
    throw within("source '" + excerpt(fs::path(kernel.source).filename().string()) + "'", error);
  }
  kernel.files = std::move(gatherer.files);
  kernel.include.clear();
  return gatherer.read;
}

void anchor_paths(CustomKernel& kernel, const fs::path& folder) {
  const auto anchor = [&](std::string& path) {
    if (!path.empty()) path = fs::absolute(folder / path);
  };
  if (!kernel.files.contains(kernel.source)) anchor(kernel.source);
  std::ranges::for_each(kernel.include, anchor);
  for (CustomKernel::Argument& argument : kernel.arguments) anchor(argument.data_file);
  for (auto& [name, path] : kernel.reference.files) anchor(path);
}

}  // namespace tiletune::custom
