#include "tuner/cli/problems.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "support/error.hpp"
#include "support/names.hpp"
#include "tuner/cli/output/output.hpp"

namespace tiletune::cli {
namespace {

workload::Defaults given_defaults(const WorkloadFlags& flags) {
  workload::Defaults defaults = flags.defaults;
  std::erase_if(defaults, [](const auto& entry) { return entry.second.empty(); });
  for (const auto& [key, is_set] : flags.toggles) {
    if (is_set) defaults[key] = "true";
  }
  return defaults;
}

bool looks_like_sizes(const std::string& argument) {
  std::error_code error;
  return !argument.empty() && std::isdigit(static_cast<unsigned char>(argument.front())) != 0 &&
         !std::filesystem::exists(argument, error);
}

std::string flag_of(std::string key) {
  std::ranges::replace(key, '_', '-');
  return "--" + key;
}

/// A flag fills only the problems that can take it. If none that lacks it can, it is a mistake.
void check_flag_is_taken(const std::string& key, std::span<const workload::NamedSpec> specs) {
  bool is_taken = false;
  std::vector<std::string> reasons;
  std::string of_all_flags;
  for (const workload::NamedSpec& named : specs) {
    const auto refusal = named.refusals_of_defaults.find(key);
    if (refusal == named.refusals_of_defaults.end()) continue;
    is_taken |= refusal->second.empty();
    if (refusal->second.empty()) continue;
    if (reasons.empty()) of_all_flags = named.refusal_of_all_defaults;
    reasons.push_back(refusal->second);
  }
  if (reasons.empty()) return;
  if (!is_taken && of_all_flags != reasons.front()) throw bad_input("the flags fit no problem: " + of_all_flags);
  if (!is_taken) throw bad_input(flag_of(key) + " fits no problem: " + reasons.front());
  note(fmt::format("note: {} is left out of {}, such as {}", flag_of(key), count_of(reasons.size(), "problem"),
                   reasons.front().substr(0, reasons.front().rfind(';'))));
}

std::vector<workload::NamedSpec> all_specs(const WorkloadFlags& flags) {
  const workload::Defaults defaults = given_defaults(flags);
  const std::vector<std::string>& arguments = flags.arguments;
  std::vector<workload::NamedSpec> specs;
  const auto add = [&](std::vector<workload::NamedSpec> more) { std::ranges::move(more, std::back_inserter(specs)); };
  for (std::size_t next = 0; next < arguments.size();) {
    const std::string& argument = arguments[next++];
    if (argument != workload::tabular_kind().name) {
      add(workload::read_workload(argument, defaults, [](const std::string& message) { note("warning: " + message); }));
      continue;
    }
    if (next == arguments.size()) {
      throw bad_input("the sizes are missing; write them as in `" + argument + " 4096x4096x4096`");
    }
    std::vector<std::string> single_numbers;
    do {
      add(workload::workload_of_sizes(arguments[next], defaults));
      if (lower_case(arguments[next]).find('x') == std::string::npos) single_numbers.push_back(arguments[next]);
      ++next;
    } while (next < arguments.size() && looks_like_sizes(arguments[next]));
    if (single_numbers.size() == workload::tabular_kind().dimensions.size()) {
      note(fmt::format("note: each number is a problem of its own, a cube; {} is spelt {}",
                       fmt::join(workload::tabular_kind().dimensions, " x "), fmt::join(single_numbers, "x")));
    }
  }
  for (const auto& entry : defaults) check_flag_is_taken(entry.first, specs);
  return specs;
}

void declare_key_flag(Command& command, const Kind& kind, const Key& key, WorkloadFlags& flags) {
  const std::string name = flag_of(key.name);
  if (key.member->shape == Member::Shape::toggle) return command.flag(name, flags.toggles[key.name], key.help);
  const std::string fallback = key.text_in(kind.defaults);
  command.option(name, "VALUE", flags.defaults[key.name],
                 key.help + (fallback.empty() ? "" : ". Default: " + fallback));
}

}  // namespace

void declare_workload_flags(Command& command, WorkloadFlags& flags, Command::Need need) {
  command.option("workload", "WORKLOAD", flags.arguments, "TOML, CSV or T1 files, cuBLASLt logs, or " + sizes_example(),
                 need);
  command.heading("Values for the problems that lack them");
  for (const Kind* kind : kinds()) {
    for (const Key& key : kind->keys) {
      const bool is_optional_word =
          key.member != nullptr && key.member->shape <= Member::Shape::word && key.if_missing == nullptr;
      if (is_optional_word && !flags.defaults.contains(key.name) && !flags.toggles.contains(key.name)) {
        declare_key_flag(command, *kind, key, flags);
      }
    }
  }
}

std::string sizes_example() {
  return fmt::format("`{} {}`", workload::tabular_kind().name, fmt::join(workload::tabular_kind().dimensions, "x"));
}

std::vector<workload::NamedSpec> read_specs(const WorkloadFlags& flags, const Common& common) {
  std::vector<workload::NamedSpec> specs = all_specs(flags);
  std::set<std::string> names;
  for (const workload::NamedSpec& spec : specs) names.insert(printable(spec.name));
  std::erase_if(specs, [&](const workload::NamedSpec& spec) { return !is_picked(common, spec.name); });
  if (specs.empty()) {
    const std::string& glob = common.only.front();
    throw bad_input(fmt::format("no problem's name matches --only '{}'; {}", printable(glob),
                                suggestion(glob, std::vector(names.begin(), names.end()))));
  }
  for (const workload::NamedSpec& spec : specs) {
    for (const std::string& warning : spec.problems.back().warnings)
      note(fmt::format("warning: {}: {}", title_of({spec.name, spec.problems.back()}), warning));
  }
  return specs;
}

std::vector<engine::Job> read_jobs(const WorkloadFlags& flags, const Common& common) {
  std::vector<engine::Job> jobs;
  for (workload::NamedSpec& spec : read_specs(flags, common)) {
    for (Problem& problem : spec.problems) jobs.push_back({spec.name, std::move(problem), {}, spec.calls});
  }
  return jobs;
}

bool matches(const std::string& glob, const std::string& text) {
  return glob == text || fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool is_picked(const Common& common, const std::string& name) {
  return common.only.empty() || std::ranges::any_of(common.only, [&](const auto& glob) { return matches(glob, name); });
}

std::string title_of(const engine::Job& job) {
  return job.name.empty() ? job.problem.summary : fmt::format("{} ({})", printable(job.name), job.problem.summary);
}

std::string Rate::text() const { return fmt::format("{} {:8}", rounded(value), kind->rate_unit); }

Rate rate_of(const Problem& problem, double time_us) {
  return {time_us > 0 ? problem.work / time_us * 1e6 : 0, &problem.kind()};
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} GiB", bytes / 1024);
}

}  // namespace tiletune::cli
