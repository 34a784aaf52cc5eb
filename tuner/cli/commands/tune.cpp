#include "tuner/cli/commands/tune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "support/error.hpp"
#include "tuner/cli/commands.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/output.hpp"
#include "tuner/cli/output/progress.hpp"

namespace tiletune::cli {
namespace {

double seconds_of(const std::string& duration) {
  const std::map<std::string_view, double> units{{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  double number = 0;
  const char* rest = std::from_chars(duration.data(), duration.data() + duration.size(), number).ptr;
  const auto unit = units.find(rest);
  if (unit == units.end() || !std::isfinite(number) || number <= 0) {
    throw bad_input(fmt::format("--budget is '{}'; give a time above zero, such as 500ms, 10s or 2m", duration));
  }
  return number * unit->second;
}

void add_missed_jobs(const Common& common, const db::Database& database, const Target& target,
                     std::vector<engine::Job>& jobs) {
  for (const db::Problem& record : database.misses(target.key())) {
    if (!is_picked(common, name_of(record))) continue;
    if (std::optional<Problem> problem = problem_of(record)) {
      jobs.push_back({name_of(record), std::move(*problem)});
    } else {
      note(fmt::format("warning: skipping a miss that another release of tiletune noted: {}", printable(record.key)));
    }
  }
}

std::string status_of(const engine::Job& job, const engine::Progress& progress) {
  return fmt::format("{}: {}{}{}", title_of(job), count_of(progress.trials, "trial"),
                     progress.best_us ? fmt::format(", best {} us", rounded(*progress.best_us)) : "",
                     progress.racing ? ", racing the finalists" : "");
}

std::vector<engine::Outcome> tune_with_progress(std::span<engine::Engine> engines, std::span<const engine::Job> jobs,
                                                const engine::TuneOptions& options) {
  std::set<std::string> kinds_of_device;
  for (const engine::Engine& engine : engines) kinds_of_device.insert(engine.target().key());
  const std::size_t total = jobs.size() * kinds_of_device.size();
  std::size_t done = 0;
  ProgressBar bar;
  const auto show = [&](double fraction_of_job, const std::string& status) {
    if (done < total) bar.update((static_cast<double>(done) + fraction_of_job) / static_cast<double>(total), status);
  };
  const auto on_progress = [&](std::size_t job, const engine::Progress& progress) {
    show(progress.fraction, status_of(jobs[job], progress));
  };
  const auto on_outcome = [&](const engine::Outcome& outcome) {
    bar.line(fmt::format("[{}/{}] {}", ++done, total, outcome_text(jobs[outcome.job], outcome)));
    show(0, "compiling");
  };
  show(0, "compiling");
  return engine::tune_all(engines, jobs, options, {on_progress, on_outcome});
}

Exit tune(const TuneFlags& flags, const std::string& devices, const Common& common) {
  const engine::TuneOptions options = options_of(flags);
  std::vector<engine::Job> jobs = stated_jobs(flags, common);
  check_device_list(devices);
  const std::filesystem::path path = database_path(common);
  db::Database database(path, db::Access::write);
  database.atomically([] {});  // A file that is read-only or damaged should fail now, not after a search.

  std::vector<engine::Engine> engines = start_engines(common, database, devices);
  jobs = final_jobs(std::move(jobs), flags, common, database, engines.front().target());
  catch_stop_signals();
  const auto start = std::chrono::steady_clock::now();
  std::vector<ResultRow> rows;
  for (const engine::Outcome& outcome : tune_with_progress(engines, jobs, options)) {
    rows.push_back(row_of(jobs[outcome.job], outcome, engines[outcome.engine].target().key()));
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  note(fmt::format("That took {:.1f} s. Results are in {}.\n", elapsed.count(), path.string()));
  return conclude(rows, common, stop_requested());
}

}  // namespace

void declare_tune_flags(Command& command, TuneFlags& flags) {
  std::vector<std::string> budgets;
  for (const Kind* kind : kinds()) budgets.push_back(fmt::format("{}s a {}", kind->default_budget_s, kind->noun));
  command.option("--budget", "TIME", flags.budget,
                 fmt::format("A deadline for each problem. Default: {}", fmt::join(budgets, ", ")));
  command.option("--trials", "N", flags.trials, "Search until each problem has this many trials");
  command.option("--strategy", "NAME", flags.options.strategy, "How to search. Default: model");
  command.option("--seed", "N", flags.seed, "Of the search. Default: 0");
  command.option("--family", "GLOB", flags.options.family, "Search only these families, which `show` lists");
  command.flag("--force", flags.options.force, "Start again, without the stored trials");
  command.flag("--missed", flags.missed, "Tune the problems that applications asked for and did not find");
  command.option("--shard", "I/N", flags.shard, "Tune only share I of N, counted from 0");
  declare_workload_flags(command, flags.workload, Command::Need::optional);
  command.option("--name", "NAME", flags.workload.defaults["name"],
                 "To store the results under. Default: that of the file");
}

engine::TuneOptions options_of(const TuneFlags& flags) {
  engine::TuneOptions options = flags.options;
  if (!flags.budget.empty()) options.budget_s = seconds_of(flags.budget);
  options.trials = flags.trials;
  options.seed = flags.seed.value_or(0);
  options.should_stop = stop_requested;
  engine::check(options);
  if (!flags.shard.empty()) engine::shard({}, flags.shard);
  return options;
}

std::vector<engine::Job> stated_jobs(const TuneFlags& flags, const Common& common) {
  if (!flags.workload.arguments.empty()) return read_jobs(flags.workload, common);
  if (!flags.missed)
    throw bad_input("there is nothing to tune; give a workload file, " + sizes_example() + " or --missed");
  return {};
}

std::vector<engine::Job> final_jobs(std::vector<engine::Job> stated, const TuneFlags& flags, const Common& common,
                                    const db::Database& database, const Target& target) {
  if (flags.missed) add_missed_jobs(common, database, target, stated);
  std::vector<engine::Job> jobs = flags.shard.empty() ? std::move(stated) : engine::shard(stated, flags.shard);
  Table table({"name", "as understood"});
  for (const engine::Job& job : jobs) table.add({job.name, job.problem.key});
  note(fmt::format("Tuning {} for {}{}.", count_of(jobs.size(), "problem"), target.name,
                   target.name == target.key() ? "" : " (" + target.key() + ")"));
  if (!jobs.empty()) note(table.text("  "));
  return jobs;
}

std::string outcome_text(const engine::Job& job, const engine::Outcome& outcome) {
  if (outcome.error) return fmt::format("{} failed: {}", title_of(job), outcome.error->what());
  const engine::Result& result = outcome.result;
  std::string text = title_of(job) + ": ";
  if (const auto& winner = result.winner) {
    text += fmt::format("{}, {}", winner->variant.family,
                        winner->time_us ? rounded(*winner->time_us) + " us" : "predicted");
  } else {
    text += "no winner yet";
  }
  if (result.reused) {
    text += ", from the database";
  } else if (result.trials > 0) {
    text += fmt::format(", {} in {:.1f} s", count_of(result.trials, "trial"), result.elapsed_s);
    if (result.failures > 0) text += fmt::format(" ({} failed)", result.failures);
  }
  for (const std::string& warning : result.warnings) text += "\nwarning: " + warning;
  return text;
}

ResultRow row_of(const engine::Job& job, const engine::Outcome& outcome, const std::string& device_key) {
  return {job.name,
          job.problem.key,
          job.problem,
          device_key,
          outcome.result.winner,
          outcome.result.trials,
          outcome.error ? outcome.error->what() : "",
          outcome.error && outcome.error->kind() == Error::Kind::bad_input};
}

Exit conclude(std::span<const ResultRow> rows, const Common& common, bool interrupted) {
  print_results(rows, common);

  if (interrupted) throw failure("interrupted; the trials so far are stored, and the same command resumes");
  const std::size_t failures = std::ranges::count_if(rows, [](const ResultRow& row) { return !row.error.empty(); });
  if (failures == 0) return Exit::done;
  const bool only_mistakes = std::cmp_equal(std::ranges::count_if(rows, &ResultRow::is_bad_input), failures);
  throw Error(only_mistakes ? Error::Kind::bad_input : Error::Kind::failed,
              fmt::format("{} could not be tuned; see above for why", count_of(failures, "problem")));
}

void declare_tune(Command& command) {
  auto& flags = command.make<TuneFlags>();
  auto& devices = command.make<std::string>();
  command.option("--devices", "LIST", devices, "GPUs to share the work: all, or numbers such as 0,1. Default: 0");
  declare_tune_flags(command, flags);
  command.on_run([&](const Common& common) { return tune(flags, devices, common); });
}

}  // namespace tiletune::cli
