// `tiletune show`: the problems as they were understood, and their search spaces.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tuner/cli/commands.hpp"
#include "tuner/cli/explain/explanation.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/output.hpp"
#include "tuner/cli/problems.hpp"

namespace tiletune::cli {
namespace {

struct FamilySpace {
  std::string_view name;
  std::vector<search::Axis> axes;
  std::size_t size = 0;
};

std::vector<FamilySpace> spaces_of(const Problem& problem, const Target& target) {
  std::vector<FamilySpace> spaces;
  for (const FamilyEntry& entry : families()) {
    const std::unique_ptr<Family> family = entry.bind(problem, target);
    const std::size_t size = family ? family->space().configs().size() : 0;
    if (size > 0) spaces.push_back({entry.name, family->space().axes(), size});
  }
  return spaces;
}

Json space_json(const FamilySpace& space) {
  Json axes = Json::object();
  for (const search::Axis& axis : space.axes) {
    for (const std::string& label : axis.labels) axes[axis.name].push_back(number_or_text(label));
  }
  return {{"name", space.name}, {"axes", axes}, {"size", space.size}};
}

Json problem_json(const engine::Job& job, const std::optional<Target>& target) {
  const Problem& problem = job.problem;
  Json object{{"name", job.name},
              {"key", problem.key},
              {"spec", Json::parse(to_json_text(problem.spec))},
              {"flops", problem.flops},
              {"least_bytes", problem.least_bytes}};
  if (job.calls > 0) object["calls"] = job.calls;
  if (!problem.description.empty()) object["description"] = problem.description;
  if (const auto obstacles = obstacles_of(problem, target); !obstacles.empty()) object["obstacles"] = obstacles;
  if (target) {
    Json& spaces = object["families"] = Json::array();
    for (const FamilySpace& space : spaces_of(problem, *target)) spaces.push_back(space_json(space));
  }
  return object;
}

std::string space_text(const FamilySpace& space) {
  Table table({"tunable", "values", "meaning"});
  for (const search::Axis& axis : space.axes) {
    std::string values;
    for (const std::string& label : axis.labels) values += (values.empty() ? "" : " ") + label;
    table.add({axis.name, values, axis.meaning});
  }
  return fmt::format("  {}: {}\n{}", space.name, count_of(space.size, "valid config"), table.text("    "));
}

std::string problem_text(const engine::Job& job, const std::optional<Target>& target) {
  const Problem& problem = job.problem;
  std::string text = fmt::format("{}\n  key: {}\n", title_of(job), printable(problem.key));
  if (job.calls > 0) text += fmt::format("  {} in the log\n", count_of(job.calls, "call"));
  std::istringstream lines(problem.description);
  for (std::string line; std::getline(lines, line);) text += "  " + line + "\n";
  if (problem.flops > 0)
    text += fmt::format("  {:.4g} GFLOP over at least {}\n", problem.flops * 1e-9, bytes_text(problem.least_bytes));
  for (const std::string& line : obstacles_of(problem, target)) text += "  " + line + "\n";
  if (target) {
    for (const FamilySpace& space : spaces_of(problem, *target)) text += space_text(space);
  }
  return text;
}

/// A card that lacks a problem's type refuses it.
void require_served(std::span<const engine::Job> jobs, const Target& target) {
  for (const engine::Job& job : jobs) {
    try {
      for (const FamilyEntry& entry : families()) entry.bind(job.problem, target);
    } catch (const Error& error) {
      throw within(title_of(job), error);
    }
  }
}

Exit show(const WorkloadFlags& flags, const Common& common) {
  const std::vector<engine::Job> jobs = read_jobs(flags, common);
  const std::optional<Target> target = visible_target(common);
  if (target) require_served(jobs, *target);
  if (common.json) {
    Json array = Json::array();
    for (const engine::Job& job : jobs) array.push_back(problem_json(job, target));
    print_json(array);
    return Exit::done;
  }
  for (const engine::Job& job : jobs) print(problem_text(job, target) + "\n");
  print(count_of(jobs.size(), "problem") +
        (target ? fmt::format(", with spaces for {}.\n", target->name) : ". Add --target h100 to see their spaces.\n"));
  return Exit::done;
}

}  // namespace

void declare_show(Command& command) {
  auto& flags = command.make<WorkloadFlags>();
  declare_workload_flags(command, flags);
  command.on_run([&](const Common& common) { return show(flags, common); });
}

}  // namespace tiletune::cli
