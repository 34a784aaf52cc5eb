// `tiletune explain`: why a winner wins.
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "db/winners_text.hpp"
#include "support/error.hpp"
#include "tuner/cli/commands.hpp"
#include "tuner/cli/explain/explanation.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/output.hpp"
#include "tuner/cli/problems.hpp"

namespace tiletune::cli {
namespace {

struct ExplainFlags {
  WorkloadFlags workload;
  std::string family;
  std::string config;
  bool source = false;
};

/// The time that the roofline is drawn for: the freshest measurement, or else the prediction.
double best_known_us(const Explanation& explanation) {
  return explanation.measured_us.value_or(explanation.subject.stored_us.value_or(explanation.predicted_us));
}

const char* origin_phrase(const Subject& subject) {
  const std::string& origin = subject.origin;
  if (origin == "predicted" && !subject.kernel.estimate.is_modelled) return "the default config";
  if (origin == "measured") return "the measured winner";
  if (origin == "nearest") return "the winner under an older template";
  return origin == "given" ? "the given config" : "the model's choice (predicted)";
}

std::string slowdown_text(double slowdown) {
  if (std::abs(slowdown - 1) < 0.01) return "no difference";
  return slowdown > 1 ? fmt::format("{:.2f} x slower", slowdown) : fmt::format("{:.2f} x faster", 1 / slowdown);
}

std::string conflict_text(double ways) {
  return ways <= 1 ? "are free of conflicts" : fmt::format("conflict {:.3g} ways", ways);
}

std::string times_text(const Problem& problem, const Explanation& explanation) {
  Table table({"Time", ">us", ">rate"});
  const auto add = [&](const char* how, std::optional<double> time_us) {
    if (time_us) table.add({how, rounded(*time_us), rate_of(problem, *time_us).text()});
  };
  add("  measured now", explanation.measured_us);
  add("  measured when tuned", explanation.subject.stored_us);
  if (explanation.subject.kernel.estimate.is_modelled) add("  predicted", explanation.predicted_us);
  return table.text();
}

std::string resources_text(const Explanation& explanation) {
  const engine::KernelChoice& kernel = explanation.subject.kernel;
  const model::Demand& demand = kernel.estimate.demand;
  const model::Occupancy& occupancy = explanation.occupancy;
  Table table({"Resources", ""});
  table.add({"  registers", fmt::format("{} a thread, with {} spilled", explanation.registers,
                                        count_of(explanation.spill_bytes, "byte"))});
  table.add({"  shared memory", fmt::format("{} for each block of {} threads", bytes_text(explanation.shared_bytes),
                                            demand.block.threads)});
  table.add({"  occupancy", fmt::format("{:.0f}%: {} on an SM, limited by {}", 100 * occupancy.fraction,
                                        count_of(occupancy.blocks_per_sm, "block"), occupancy.limit)});
  table.add({"  work", fmt::format("{} in {:.2f} waves", count_of(demand.blocks, "tile"),
                                   static_cast<double>(demand.blocks) / std::max(1, occupancy.resident_blocks))});
  table.add({"  workspace", bytes_text(static_cast<double>(kernel.plan.workspace_bytes))});
  return table.text();
}

/// Shared memory and L1 have one data path, which moves this much in a cycle that is free of conflicts.
constexpr double shared_bytes_a_cycle = 128;

std::string traffic_text(const Problem& problem, const model::Demand& demand) {
  Table table({"Traffic", fmt::format("of one launch{}, predicted",
                                      demand.steps > 1 ? fmt::format(" ({} steps)", demand.steps) : "")});
  table.add({"  DRAM",
             fmt::format("{}; the operands are {}", bytes_text(demand.dram_bytes), bytes_text(problem.least_bytes))});
  table.add({"  L2", fmt::format("{}; loads use {:.0f}% of each sector", bytes_text(demand.l2_bytes),
                                 100 * demand.sector_use)});
  table.add({"  shared and L1",
             fmt::format("{}; loads {}, and stores {}", bytes_text(demand.shared_cycles * shared_bytes_a_cycle),
                         conflict_text(demand.load_conflict_ways), conflict_text(demand.store_conflict_ways))});
  return table.text();
}

std::string roofline_text(const Problem& problem, const Target& target, const Explanation& explanation) {
  const model::Estimate& estimate = explanation.subject.kernel.estimate;
  const RooflinePoint point = roofline_point(problem, target, estimate.demand, best_known_us(explanation));
  const bool is_measured = explanation.measured_us || explanation.subject.stored_us;
  const std::string roof = point.roof_tflops < point.peak_tflops
                               ? fmt::format("DRAM at {:.0f} GB/s", target.rates.dram_gb_s)
                               : fmt::format("the {}", unit_name(estimate.demand.unit));
  Table table({"Roofline", ""});
  table.add({"  roof", fmt::format("{} TFLOP/s at {} operations a byte, set by {}", rounded(point.roof_tflops),
                                   rounded(point.flops_per_byte), roof)});
  if (point.roof_tflops > 0) {
    table.add({"  reached", fmt::format("{:.0f}% of it, {}", 100 * point.tflops / point.roof_tflops,
                                        is_measured ? "measured" : "predicted")});
  }
  table.add({"  bound by", fmt::format("{}, predicted", estimate.bound)});
  return table.text();
}

/// With a blank line between them. A table of no rows is a line break alone, and is left out.
std::string paragraphs(std::initializer_list<std::string> parts) {
  std::string text;
  for (const std::string& part : parts) {
    if (part.size() > 1) text += (text.empty() ? "" : "\n") + part;
  }
  return text;
}

std::string tunables_text(const Explanation& explanation) {
  Table tunables({"Tunables", "", ""});
  Table changes({"One change at a time", explanation.measured_us ? "measured" : "predicted", ""});
  Table ruled_out({"Other changes", ""});
  for (const Tunable& tunable : explanation.tunables) {
    tunables.add({"  " + tunable.name, tunable.value, tunable.meaning});
    const std::string from = fmt::format("  {} {} ->", tunable.name, tunable.value);
    std::map<std::string, std::string> values_by_reason;
    for (const Change& change : tunable.changes) {
      if (change.slowdown) {
        changes.add({from + " " + change.value, slowdown_text(*change.slowdown), change.reason});
      } else {
        values_by_reason[change.reason] += " " + change.value;
      }
    }
    for (const auto& [reason, values] : values_by_reason) ruled_out.add({from + values, reason});
  }
  return paragraphs({tunables.text(), changes.text(), ruled_out.text()});
}

std::string explanation_text(const engine::Job& job, const Target& target, const Explanation& explanation) {
  const engine::KernelChoice& kernel = explanation.subject.kernel;
  std::string heading = fmt::format("{} on {}: {}\n{} {}\n", title_of(job), target.name,
                                    origin_phrase(explanation.subject), kernel.family, kernel.config);
  for (const std::string& line : obstacles_of(job.problem, target)) heading += line + "\n";
  const std::string predictions = !kernel.estimate.is_modelled
                                      ? ""
                                      : paragraphs({traffic_text(job.problem, kernel.estimate.demand),
                                                    roofline_text(job.problem, target, explanation)});
  return paragraphs({heading, times_text(job.problem, explanation), resources_text(explanation), predictions,
                     tunables_text(explanation)}) +
         "\n";
}

Json subject_json(const engine::Job& job, const Subject& subject) {
  return {{"name", job.name},
          {"key", job.problem.key},
          {"origin", subject.origin},
          {"family", subject.kernel.family},
          {"config", subject.kernel.config}};
}

Json tunable_json(const Tunable& tunable, bool is_measured) {
  Json changes = Json::array();
  for (const Change& change : tunable.changes) {
    changes.push_back({{"value", number_or_text(change.value)},
                       {is_measured ? "slowdown" : "predicted_slowdown", number_or_null(change.slowdown)},
                       {"reason", change.reason}});
  }
  return {{"name", tunable.name},
          {"value", number_or_text(tunable.value)},
          {"meaning", tunable.meaning},
          {"changes", changes}};
}

Json explanation_json(const engine::Job& job, const Target& target, const Explanation& explanation) {
  const engine::KernelChoice& kernel = explanation.subject.kernel;
  const model::Demand& demand = kernel.estimate.demand;
  const RooflinePoint point = roofline_point(job.problem, target, demand, best_known_us(explanation));
  Json object = subject_json(job, explanation.subject);
  object.update(
      {{"time_us", number_or_null(explanation.measured_us ? explanation.measured_us : explanation.subject.stored_us)},
       {"registers", explanation.registers},
       {"spill_bytes", explanation.spill_bytes},
       {"shared_bytes", explanation.shared_bytes},
       {"threads", demand.block.threads},
       {"occupancy", explanation.occupancy.fraction},
       {"occupancy_limit", explanation.occupancy.limit},
       {"workspace_bytes", kernel.plan.workspace_bytes}});
  if (const auto obstacles = obstacles_of(job.problem, target); !obstacles.empty()) object["obstacles"] = obstacles;
  object["predicted"] = {{"time_us", explanation.predicted_us},
                         {"bound", kernel.estimate.bound},
                         {"steps_a_launch", demand.steps},
                         {"dram_bytes", demand.dram_bytes},
                         {"l2_bytes", demand.l2_bytes},
                         {"shared_cycles", demand.shared_cycles},
                         {"load_conflict_ways", demand.load_conflict_ways},
                         {"store_conflict_ways", demand.store_conflict_ways},
                         {"sector_use", demand.sector_use},
                         {"flops_per_byte", point.flops_per_byte},
                         {"roof_tflops", point.roof_tflops}};
  if (!kernel.estimate.is_modelled) object["predicted"] = nullptr;
  Json& tunables = object["tunables"] = Json::array();
  for (const Tunable& tunable : explanation.tunables)
    tunables.push_back(tunable_json(tunable, explanation.measured_us.has_value()));
  return object;
}

Exit print_sources(const std::vector<engine::Job>& jobs, const db::Database& database, const ExplainFlags& flags,
                   const Common& common) {
  const Target target = with_probed_rates(visible_target(common).value_or(preset(default_target)), database);
  Json array = Json::array();
  for (const engine::Job& job : jobs) {
    const Subject subject = choose_subject(job.problem, target, database, flags.family, flags.config);
    const engine::KernelChoice& kernel = subject.kernel;
    if (common.json) {
      array.emplace_back(subject_json(job, subject))["source"] = kernel.source.flattened();
    } else {
      print(fmt::format("// {} for {}: {}\n// {} {}\n{}", job.problem.summary, kernel.source.architecture,
                        origin_phrase(subject), kernel.family, kernel.config, kernel.source.flattened()));
    }
  }
  if (common.json) print_json(array);
  return Exit::done;
}

Exit explain_jobs(const ExplainFlags& flags, const Common& common) {
  const std::vector<engine::Job> jobs = read_jobs(flags.workload, common);
  db::Database database = db::open_database_or_text(database_path(common));
  if (flags.source) return print_sources(jobs, database, flags, common);

  engine::Engine engine = std::move(start_engines(common, database).front());
  Json array = Json::array();
  Exit status = Exit::done;
  for (const engine::Job& job : jobs) {
    try {
      const Subject subject = choose_subject(job.problem, engine.target(), database, flags.family, flags.config);
      const Explanation explanation = explain(engine, job.problem, subject);
      for (const std::string& warning : explanation.warnings) note("warning: " + warning);
      array.push_back(explanation_json(job, engine.target(), explanation));
      if (!common.json) print(explanation_text(job, engine.target(), explanation));
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::bad_input) throw within(title_of(job), error);
      note(fmt::format("{} failed: {}", title_of(job), error.what()));
      array.push_back({{"name", job.name}, {"key", job.problem.key}, {"error", error.what()}});
      status = Exit::failed;
    }
  }
  if (common.json) print_json(array);
  return status;
}

}  // namespace

void declare_explain(Command& command) {
  auto& flags = command.make<ExplainFlags>();
  command.option("--config", "SETTINGS", flags.config, "Explain the winner with these changes, such as \"stages=2\"");
  command.option("--family", "NAME", flags.family, "Explain the best of this family, as `show` names it");
  command.flag("--source", flags.source, "Print the kernel's CUDA source, and nothing else");
  declare_workload_flags(command, flags.workload);
  command.on_run([&](const Common& common) { return explain_jobs(flags, common); });
}

}  // namespace tiletune::cli
