// Workloads: the problems that a user wants tuned, from a TOML, CSV or T1 file, a log of calls, or the command line.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "problems/problem.hpp"

namespace tiletune::workload {

constexpr std::size_t most_file_bytes = 1 << 20;
constexpr std::size_t most_log_bytes = 1 << 30;  ///< For a log of calls in a regular file.
constexpr std::size_t most_problems = 20'000;    ///< After lists are expanded and ranges are cut into buckets.

/// One problem as it was stated, after lists are expanded. Those of one table share their name.
struct NamedSpec {
  std::string name;
  Spec spec;
  std::vector<Problem> problems;  ///< One, or one for each bucket of a range.
  /// For each default that it lacked: why it cannot take it and goes without, or nothing if it took it.
  std::map<std::string, std::string> refusals_of_defaults{};
  std::string refusal_of_all_defaults{};  ///< Some defaults fit only together, so this may be the true reason.
  std::int64_t calls = 0;                 ///< If it comes from a log, how often the program called it.
};

/// Values, by key, for the problems that lack them.
using Defaults = std::map<std::string, std::string>;

using OnWarning = std::function<void(const std::string&)>;

/// The kind that CSV files list, and whose sizes a command line can give.
const Kind& tabular_kind();

/// In the file's order. It is T1 if its name ends in .json or it starts with a brace, CSV if in .csv or .tsv, and TOML
/// if in .toml; any other is a log if it has a log's lines, or else CSV if it has a header row. A log's problems come
/// heaviest first. Throws bad_input: "file:line: cause; remedy".
std::vector<NamedSpec> read_workload(const std::filesystem::path& path, const Defaults& defaults = {},
                                     const OnWarning& on_warning = {});

/// The same, from the file's bytes.
std::vector<NamedSpec> parse_workload(std::string_view bytes, const std::filesystem::path& path,
                                      const Defaults& defaults = {}, const OnWarning& on_warning = {});

/// The problem of that kind with `sizes`, such as "16x32x64", or one number for all its dimensions.
std::vector<NamedSpec> workload_of_sizes(std::string_view sizes, const Defaults& defaults = {});

}  // namespace tiletune::workload
