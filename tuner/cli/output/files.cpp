#include "tuner/cli/output/files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "db/schema.hpp"
#include "db/winners_text.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/names.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/output.hpp"
#include "tuner/workload/workload.hpp"

namespace tiletune::cli {
namespace {

/// As much of the file as a workload may have.
std::string start_of(const std::filesystem::path& path) {
  std::string bytes(workload::most_file_bytes, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), std::ssize(bytes));
  bytes.resize(file.gcount());
  return bytes;
}

bool holds_database(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) && db::is_sqlite_file(path);
}

/// SQLite keeps FILE-journal beside FILE, and needs it to undo a write that was cut short.
bool is_journal(const std::string& path) {
  constexpr std::string_view ending = "-journal";
  return path.ends_with(ending) && holds_database(path.substr(0, path.size() - ending.size()));
}

bool is_recorded_space(std::string_view start) {
  return start.substr(0, start.find_first_of("\r\n")).ends_with("status,time_ms");
}

/// A workload with a mistake in it is still somebody's work, so a name that workloads have is enough.
bool has_workload_name(const std::filesystem::path& path, std::string_view start) {
  const std::string extension = lower_case(path.extension().string());
  const bool is_t1 = start.find("\"ConfigurationSpace\"") != std::string_view::npos && extension == ".json";
  return is_t1 || extension == ".toml" || ((extension == ".csv" || extension == ".tsv") && !is_recorded_space(start));
}

/// It has the name of an output, or starts as one does. A Make rule starts with its target.
bool may_be_earlier_output(const std::filesystem::path& path, std::string_view start, std::string_view replacement) {
  constexpr std::array extensions{".json", ".jsonl", ".html", ".htm", ".d"};
  return std::ranges::count(extensions, lower_case(path.extension().string())) > 0 || is_recorded_space(start) ||
         start.starts_with(replacement.substr(0, std::max<std::size_t>(replacement.find_first_of(":\n"), 1)));
}

bool reads_as_workload(std::string_view bytes) {
  try {
    return !workload::parse_workload(bytes, "workload").empty();
  } catch (const Error&) {
    return false;
  }
}

void refuse_if_harmful(const Output& output, const Common& common, const std::set<std::filesystem::path>& inputs) {
  const auto refuse = [&](std::string_view why) { throw bad_input(fmt::format("{} {}", output.path.string(), why)); };
  // Until its folders exist, a path such as new/../model.toml leads nowhere.
  std::error_code error;
  std::filesystem::create_directories(output.path.parent_path(), error);
  const auto resolved = [&](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  };
  const std::filesystem::path file = resolved(output.path), database = resolved(database_path(common));
  if (file == database || std::filesystem::equivalent(file, database, error)) {
    refuse("is the database itself; choose another file to write");
  }
  for (const std::filesystem::path& input : inputs) {
    if (std::filesystem::equivalent(file, input, error))
      refuse("is read by the workload; choose another file to write");
  }
  if (is_journal(file)) refuse("is the journal of a database; choose another file to write");
  if (!std::filesystem::is_regular_file(file, error) || std::filesystem::is_empty(file, error)) return;
  if (holds_database(file)) refuse("is a database; name it with --db to read it, and choose another file to write");

  const std::string start = start_of(file);
  if (start == output.bytes) return;
  if (reads_as_workload(start)) refuse("is a workload; choose another file to write");
  const bool holds_winners = db::holds_winners_text(start);
  if (!holds_winners && (has_workload_name(file, start) || has_workload_name(output.path, start))) {
    refuse("may be a workload; choose another file to write, or remove it first");
  }
  if (!holds_winners && !may_be_earlier_output(file, start, output.bytes)) {
    refuse("is no earlier output of this command; choose another place, or remove it first");
  }
  if ((std::filesystem::status(file, error).permissions() & std::filesystem::perms::owner_write) ==
      std::filesystem::perms::none) {
    refuse("is read-only; choose another file to write, or allow writing with chmod");
  }
  if (!output.has_results) {
    refuse("is kept, since there are no such results to write; check --db and the filters against `tiletune db list`");
  }
  if (holds_winners && !db::holds_winners_text(output.bytes)) {
    refuse("holds winners, which only other winners replace; choose another file to write");
  }
  if (const std::size_t lost = holds_winners ? db::winners_lost(start, output.bytes) : 0; lost > 0) {
    note(fmt::format("warning: {} loses {}; to keep a file's winners, `tiletune db import` it before you export",
                     output.path.string(), count_of(lost, "winner")));
  }
}

}  // namespace

void write_outputs(const std::vector<Output>& outputs, const Common& common,
                   const std::set<std::filesystem::path>& inputs) {
  for (const Output& output : outputs) refuse_if_harmful(output, common, inputs);
  for (const Output& output : outputs) write_file(output.path, output.bytes);
}

}  // namespace tiletune::cli
