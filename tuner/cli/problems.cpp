#include "tuner/cli/problems.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "support/error.hpp"
#include "support/names.hpp"
#include "tuner/cli/output.hpp"

namespace tiletune::cli {
namespace {

workload::Defaults given_defaults(const WorkloadFlags& flags) {
  workload::Defaults defaults = flags.defaults;
  std::erase_if(defaults, [](const auto& entry) { return entry.second.empty(); });
  if (flags.bias) defaults["bias"] = "true";
  if (flags.add_c) defaults["add_c"] = "true";
  return defaults;
}

bool looks_like_sizes(const std::string& argument) {
  std::error_code error;
  return !argument.empty() && std::isdigit(static_cast<unsigned char>(argument.front())) != 0 &&
         !std::filesystem::exists(argument, error);
}

std::vector<workload::NamedSpec> all_specs(const WorkloadFlags& flags) {
  const workload::Defaults defaults = given_defaults(flags);
  const std::vector<std::string>& arguments = flags.arguments;
  std::vector<workload::NamedSpec> specs;
  const auto add = [&](std::vector<workload::NamedSpec> more) { std::ranges::move(more, std::back_inserter(specs)); };
  for (std::size_t next = 0; next < arguments.size();) {
    const std::string& argument = arguments[next++];
    if (argument != "gemm") {
      add(workload::read_workload(argument, defaults));
      continue;
    }
    if (next == arguments.size()) throw bad_input("the sizes are missing; write them as in `gemm 4096x4096x4096`");
    do {
      add(workload::gemm_of_sizes(arguments[next++], defaults));
    } while (next < arguments.size() && looks_like_sizes(arguments[next]));
  }
  return specs;
}

std::string extent_text(const Extent& extent) {
  return extent.is_range() ? fmt::format("({}..{})", extent.min, extent.max) : std::to_string(extent.max);
}

std::string summary_of(const Gemm& gemm) {
  std::string text = label(gemm.type);
  if (gemm.out_type.value_or(gemm.type) != gemm.type) text += fmt::format(">{}", label(*gemm.out_type));
  if (gemm.math != Math::exact) text += fmt::format(" {}", label(gemm.math));
  text += fmt::format(" {} {}x{}x{}", label(gemm.layout), extent_text(gemm.m), extent_text(gemm.n), gemm.k);
  if (gemm.batch != 1) text += fmt::format(" batch {}", gemm.batch);
  if (gemm.add_c) text += " +c";
  if (gemm.bias) text += " +bias";
  if (gemm.activation != Activation::none) text += fmt::format(" {}", label(gemm.activation));
  return text;
}

std::string summary_of(const Stencil& stencil) {
  std::string shape;
  for (const std::int64_t extent : stencil.shape) shape += fmt::format("{}{}", shape.empty() ? "" : "x", extent);
  return fmt::format("{} {}, {}", label(stencil.type), shape, count_of(stencil.steps, "step"));
}

}  // namespace

void declare_workload_flags(Command& command, WorkloadFlags& flags, Command::Need need) {
  command.option("workload", "WORKLOAD", flags.arguments, "TOML or CSV files, or `gemm MxNxK`", need);
  command.heading("Values for the problems that lack them");
  command.option("--type", "TYPE", flags.defaults["type"], "f16, bf16, f32 (the default) or f64");
  command.option("--layout", "ABD", flags.defaults["layout"], "r or c for each of A, B and D. Default: rrr");
  command.option("--out-type", "TYPE", flags.defaults["out_type"], "Of C, D and the bias");
  command.option("--math", "MATH", flags.defaults["math"], "For f32: exact (the default), tf32 or split");
  command.option("--batch", "N", flags.defaults["batch"], "Products in one call");
  command.option("--alignment", "BYTES", flags.defaults["alignment"], "Of every pointer. Default: 16");
  command.option("--activation", "NAME", flags.defaults["activation"], "relu, gelu, gelu_tanh or silu");
  command.flag("--bias", flags.bias, "Add a bias to every row");
  command.flag("--add-c", flags.add_c, "Add beta * C");
  for (const std::string matrix : {"a", "b", "c", "d"}) {
    command.option("--ld" + matrix, "N", flags.defaults["ld" + matrix], "Leading dimension, in elements");
  }
  for (const std::string matrix : {"a", "b", "c", "d"}) {
    command.option("--stride-" + matrix, "N", flags.defaults["stride_" + matrix], "Between batches, in elements");
  }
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
  return specs;
}

std::vector<engine::Job> read_jobs(const WorkloadFlags& flags, const Common& common) {
  std::vector<engine::Job> jobs;
  for (workload::NamedSpec& spec : read_specs(flags, common)) {
    for (Problem& problem : spec.problems) jobs.push_back({spec.name, std::move(problem)});
  }
  return jobs;
}

bool matches(const std::string& glob, const std::string& text) {
  return glob == text || fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool is_picked(const Common& common, const std::string& name) {
  return common.only.empty() || std::ranges::any_of(common.only, [&](const auto& glob) { return matches(glob, name); });
}

std::string summary(const Problem& problem) {
  return std::visit([](const auto& spec) { return summary_of(spec); }, problem.spec);
}

std::string title_of(const engine::Job& job) {
  return job.name.empty() ? summary(job.problem) : fmt::format("{} ({})", printable(job.name), summary(job.problem));
}

std::string Rate::text() const { return fmt::format("{} {:8}", rounded(value), unit()); }

Rate rate_of(const Problem& problem, double time_us) {
  const bool is_stencil = std::holds_alternative<Stencil>(problem.spec);
  const double work =
      is_stencil ? problem.cells * 1e-3 * static_cast<double>(problem.signature.steps) : problem.flops * 1e-6;
  return {time_us > 0 ? work / time_us : 0, is_stencil};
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
