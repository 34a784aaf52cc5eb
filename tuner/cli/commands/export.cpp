#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <locale>
#include <nlohmann/json.hpp>
#include <sstream>

#include "db/winners_text.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "tuner/cli/commands.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/files.hpp"
#include "tuner/cli/output/output.hpp"
#include "tuner/cli/problems.hpp"
#include "tuner/codegen/cpp_text.hpp"
#include "tuner/codegen/kernels.hpp"
#include "tuner/runtime/choice.hpp"

namespace tiletune::cli {
namespace {

struct ExportFlags {
  WorkloadFlags workload;
  std::string folder;
  std::string name;
  std::string targets;
  std::string depfile;
  bool require_measured = false;
};

/// The name of the two files, which as an identifier is also the namespace.
std::string library_name(const ExportFlags& flags) {
  const std::filesystem::path workload = flags.workload.arguments.front();
  if (flags.name.empty()) return codegen::identifier(workload.stem().string());
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(static_cast<char>(c), std::locale::classic()) || c == '_' || c == '-' || c == '+' || c == '.';
  };
  if (!std::ranges::all_of(flags.name, is_plain)) {
    throw bad_input(fmt::format("--name '{}' is no plain file name; use letters, digits and _", printable(flags.name)));
  }
  return flags.name;
}

/// The presets in a comma-separated list, each as the database knows it if it does.
std::vector<Target> named_targets(const std::string& names, const db::Database& database) {
  std::vector<Target> targets;
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, ',');) {
    const Target named = preset(name);
    if (std::ranges::find(targets, named.key(), &Target::key) != targets.end()) continue;
    targets.push_back(runtime::stored_target(database, named.key()).value_or(named));
  }
  return targets;
}

/// The local GPU plays no part, so that the same inputs give the same output anywhere.
std::vector<Target> export_targets(const std::string& names, std::span<const codegen::Function> functions,
                                   const db::Database& database) {
  if (!names.empty()) return named_targets(names, database);
  std::vector<Target> targets = codegen::measured_targets(functions, database);
  if (!targets.empty()) return targets;
  note(
      "No GPU has a measurement for this workload, so the kernels are for the h100. For other GPUs, give --targets, or "
      "TARGETS in CMake.");
  return named_targets("h100", database);
}

void print_exported(std::span<const codegen::Function> functions, const codegen::BuiltKernels& kernels, bool as_json) {
  Json rows = Json::array();
  Table table({"function", "problem", "device", "origin", "family"});
  for (const codegen::Function& function : functions) {
    for (const Problem* problem : function.problems()) {
      for (const codegen::Built& built : kernels.at(problem->key)) {
        table.add({function.identifier, problem->summary, built.target.name, label(built.origin),
                   built.kernels.back().family});
        rows.push_back({{"name", function.name},
                        {"function", function.identifier},
                        {"key", problem->key},
                        {"device", built.target.key()},
                        {"origin", label(built.origin)},
                        {"family", built.kernels.back().family},
                        {"config", built.kernels.back().config}});
      }
    }
  }
  print(as_json ? json_text(rows) : table.text());
}

std::set<std::filesystem::path> files_read(std::span<const codegen::Function> functions) {
  std::set<std::filesystem::path> files;
  for (const codegen::Function& function : functions) {
    for (const Problem* problem : function.problems())
      files.insert(problem->files_read.begin(), problem->files_read.end());
  }
  return files;
}

/// A rule for Make or Ninja: `output` depends on the files that the problems were read from.
std::string dependency_rule(const std::filesystem::path& output, const std::set<std::filesystem::path>& files) {
  const auto escaped = [](const std::filesystem::path& path) {
    std::string text;
    for (const char c : std::filesystem::absolute(path).string()) {
      text += c == ' ' || c == '#' ? std::string{'\\', c} : std::string(c == '$' ? 2 : 1, c);
    }
    return text;
  };
  std::string rule = escaped(output) + ":";
  for (const std::filesystem::path& file : files) rule += " " + escaped(file);
  return rule + "\n";
}

Exit export_kernels(const ExportFlags& flags, const Common& common) {
  const std::vector<codegen::Function> functions = codegen::functions_of(read_specs(flags.workload, common));
  const std::string name = library_name(flags);
  const db::Database database = db::open_database_or_text(database_path(common));
  const std::string names = common.target + (common.target.empty() || flags.targets.empty() ? "" : ",") + flags.targets;
  const codegen::BuiltKernels kernels =
      codegen::build_kernels(functions, export_targets(names, functions, database), database);

  const std::vector<std::string> unmeasured = codegen::unmeasured(functions, kernels);
  for (const std::string& line : unmeasured) note((flags.require_measured ? "" : "warning: ") + printable(line));
  if (flags.require_measured && !unmeasured.empty()) {
    throw failure(fmt::format("measurements are required, and {} would be predicted; tune the workload on each target",
                              count_of(unmeasured.size(), "kernel")));
  }

  const codegen::Sources sources = codegen::emit(name, functions, kernels);
  const std::filesystem::path folder = flags.folder;
  std::error_code error;
  if (std::filesystem::create_directories(folder, error); error) {
    throw bad_input(fmt::format("cannot make the folder {}: {}; choose another", folder.string(), error.message()));
  }
  std::set<std::filesystem::path> inputs = files_read(functions);
  // With the workload the rule is never empty, which Ninja would take for a missing one.
  for (const std::string& argument : flags.workload.arguments) {
    if (std::filesystem::is_regular_file(argument)) inputs.insert(std::filesystem::absolute(argument));
  }
  const std::string rule = dependency_rule(folder / (name + ".cpp"), inputs);
  std::vector<Output> outputs{{folder / (name + ".hpp"), sources.header}, {folder / (name + ".cpp"), sources.source}};
  if (!flags.depfile.empty()) outputs.push_back({flags.depfile, rule});
  write_outputs(outputs, common, inputs);
  print_exported(functions, kernels, common.json);
  return Exit::done;
}

}  // namespace

void declare_export(Command& command) {
  auto& flags = command.make<ExportFlags>();
  command.option("-o,--output", "DIR", flags.folder, "Where NAME.hpp and NAME.cpp go", Command::Need::required);
  command.option("--name", "NAME", flags.name, "Of the files and their namespace; by default the workload's");
  command.option("--targets", "LIST", flags.targets, "Such as h100,a100. Default: the measured GPUs, or else h100");
  command.option("--depfile", "FILE", flags.depfile, "Write a Make rule that lists the workload and its CUDA sources");
  command.flag("--require-measured", flags.require_measured, "Fail if any kernel would be predicted");
  declare_workload_flags(command, flags.workload);
  command.on_run([&flags](const Common& common) { return export_kernels(flags, common); });
}

}  // namespace tiletune::cli
