// `tiletune db`: upkeep of the database.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "db/upkeep.hpp"
#include "db/winners_text.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "tuner/cli/commands.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/files.hpp"
#include "tuner/cli/output/results.hpp"
#include "tuner/cli/output/trial_formats.hpp"
#include "tuner/cli/problems.hpp"

namespace tiletune::cli {
namespace {

bool is_current(const db::Variant& variant) { return engine::has_current_template(variant); }

std::filesystem::path existing(std::filesystem::path path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    throw bad_input(fmt::format("there is no database at {}; check the path, or tune something first", path.string()));
  }
  return path;
}

/// A command that works on the whole file must not seem to have obeyed a filter.
void refuse_filters(const Common& common, std::string_view command_name) {
  if (common.only.empty() && common.target.empty()) return;
  throw bad_input(fmt::format("db {} works on the whole database; leave out --only and --target", command_name));
}

Exit conclude(const Common& common, const Json& facts, const std::string& sentence) {
  print(common.json ? json_text(facts) : sentence + "\n");
  return Exit::done;
}

Exit list_winners(const Common& common) {
  const std::filesystem::path path = database_path(common);
  std::vector<ResultRow> rows;
  for (const db::Entry& entry : picked_entries(db::open_database_or_text(path).entries(), common)) {
    rows.push_back(row_of(entry));
  }
  if (rows.empty()) note(fmt::format("There are no such results in {}.", path.string()));
  print_results(rows, common);
  return Exit::done;
}

Exit check_database(const Common& common) {
  refuse_filters(common, "check");
  const std::filesystem::path path = existing(database_path(common));
  const std::vector<std::string> faults = db::check(db::open_database_or_text(path));
  const Json facts{{"ok", faults.empty()}, {"faults", faults}};
  if (faults.empty()) return conclude(common, facts, path.string() + " is sound.");
  if (common.json) print_json(facts);
  for (const std::string& fault : faults) note(printable(fault));
  throw failure(fmt::format("{} has {}; restore it from a copy, or save its winners with `tiletune db export`",
                            path.string(), count_of(faults.size(), "fault")));
}

Exit merge_databases(const std::vector<std::string>& files, const Common& common) {
  refuse_filters(common, "merge");
  // Gathered first, so that all are sound or none is taken, and no two shared files are ever locked at once.
  db::Database gathered = db::Database::temporary();
  for (const std::string& file : files) db::merge(gathered, db::open_database_or_text(existing(file)), is_current);
  const std::filesystem::path path = database_path(common);
  db::Database database(path, db::Access::write);
  const std::int64_t taken = db::merge(database, gathered, is_current);
  return conclude(common, {{"files", files.size()}, {"winners_taken", taken}},
                  fmt::format("Merged {} into {}, and took {}.", count_of(files.size(), "file"), path.string(),
                              count_of(taken, "winner")));
}

Exit import_winners(const std::string& file, const Common& common) {
  const std::vector<db::Entry> entries = picked_entries(db::read_winners_text(file), common);
  db::Database database(database_path(common), db::Access::write);
  const std::int64_t taken = db::merge_winners(database, entries, is_current);
  return conclude(common, {{"winners", entries.size()}, {"winners_taken", taken}},
                  fmt::format("Took {} of {}{}.", taken, count_of(entries.size(), "winner"),
                              taken < std::ssize(entries) ? "; the database has the others, or better ones" : ""));
}

Exit prune_database(bool all_trials, const Common& common) {
  refuse_filters(common, "prune");
  const std::filesystem::path path = existing(database_path(common));
  db::Database database(path, db::Access::write);
  const db::Pruned pruned =
      db::prune(database, [&](const auto& variant) { return !all_trials && is_current(variant); });
  const std::uintmax_t bytes = std::filesystem::file_size(path);
  return conclude(
      common, {{"trials_dropped", pruned.trials}, {"binaries_dropped", pruned.binaries}, {"bytes", bytes}},
      fmt::format("Dropped {} and {} unused {}. {} now takes {}.", count_of(pruned.trials, "trial"), pruned.binaries,
                  pruned.binaries == 1 ? "binary" : "binaries", path.string(), bytes_text(static_cast<double>(bytes))));
}

struct DbExportFlags {
  std::string output;
  std::string format;
  std::string key = "*";
  std::string family = "*";
};

std::string format_of(const DbExportFlags& flags, const Common& common) {
  const std::vector<std::string> formats{"winners", "csv", "json", "t4"};
  const std::string extension = lower_case(std::filesystem::path(flags.output).extension().string());
  const bool prints_json = common.json && flags.output.empty();
  const char* implied = extension == ".csv" ? "csv" : extension == ".json" || prints_json ? "json" : "winners";
  std::string format = flags.format.empty() ? implied : lower_case(flags.format);
  if (std::ranges::count(formats, format) == 0) {
    throw bad_input(fmt::format("unknown format '{}'; {}", flags.format, suggestion(format, formats)));
  }
  if (prints_json && format != "json" && format != "t4") {
    throw bad_input(fmt::format("the format {} is not one JSON document; leave out --json, or add -o FILE", format));
  }
  return format;
}

struct Exported {
  std::string text;
  std::size_t count = 0;  ///< Of winners or of trials, by the format.
};

Exported exported(const db::Database& database, const std::string& format, const DbExportFlags& flags,
                  const Common& common) {
  std::vector<db::Entry> entries = picked_entries(database.entries(), common);
  std::erase_if(entries, [&](const db::Entry& entry) { return !matches(flags.key, entry.problem.key); });
  const auto is_other_family = [&](const auto& record) { return !matches(flags.family, record.variant.family); };
  if (format == "winners") {
    std::erase_if(entries, [&](const db::Entry& entry) { return !entry.winner || is_other_family(*entry.winner); });
    return {db::winners_text(entries), entries.size()};
  }

  const auto trials_of = [&](const db::Entry& entry) {
    std::vector<db::Trial> trials = database.trials(entry.problem.key, entry.device.key);
    std::erase_if(trials, is_other_family);
    return trials;
  };
  if (format == "json") {
    Json array = Json::array();
    std::size_t count = 0;
    for (const db::Entry& entry : entries) {
      const std::vector<db::Trial> trials = trials_of(entry);
      array.push_back(trials_json(entry, trials));
      count += trials.size();
    }
    return {json_text(array), count};
  }

  std::erase_if(entries, [&](const db::Entry& entry) { return trials_of(entry).empty(); });
  if (entries.empty()) throw bad_input("no such problem has trials; tune it on a GPU, or see `tiletune db list`");
  if (entries.size() > 1) {
    throw bad_input(
        fmt::format("the format {} holds one problem, and {} have trials; pick one with --only, --key and "
                    "--target",
                    format, entries.size()));
  }
  const std::vector<db::Trial> trials = comparable_trials(trials_of(entries.front()), entries.front().winner);
  return {format == "csv" ? recorded_space_csv(trials) : json_text(t4_results(trials)), trials.size()};
}

Exit export_database(const DbExportFlags& flags, const Common& common) {
  const std::string format = format_of(flags, common);
  const std::filesystem::path path = existing(database_path(common));
  const auto [text, count] = exported(db::open_database_or_text(path), format, flags, common);
  const char* noun = format == "winners" ? "winner" : "trial";
  if (flags.output.empty()) {
    if (count == 0) note(fmt::format("warning: there are no such {}s in {}", noun, path.string()));
    print(text);
    return Exit::done;
  }
  write_outputs({{flags.output, text, count > 0}}, common);
  return conclude(common, {{"file", flags.output}, {"format", format}, {"count", count}},
                  fmt::format("Wrote {}, with {}.", flags.output, count_of(count, noun)));
}

void declare_db_merge(Command& command) {
  auto& files = command.make<std::vector<std::string>>();
  command.option("files", "FILE", files, "The databases to add. They are only read", Command::Need::required);
  command.on_run([&](const Common& common) { return merge_databases(files, common); });
}

void declare_db_prune(Command& command) {
  auto& all_trials = command.make<bool>();
  command.flag("--all-trials", all_trials, "Drop current trials too, which leaves the winners and their binaries");
  command.on_run([&](const Common& common) { return prune_database(all_trials, common); });
}

void declare_db_export(Command& command) {
  auto& flags = command.make<DbExportFlags>();
  command.option("file,-o,--output", "FILE", flags.output, "The file to write. Default: standard output");
  command.option("--format", "FORMAT", flags.format,
                 "winners (sorted text), or trials as csv, json or t4. Default: by the file's ending, or else winners");
  command.option("--key", "GLOB", flags.key, "Only the problems with such a key");
  command.option("--family", "GLOB", flags.family, "Only these families");
  command.on_run([&](const Common& common) { return export_database(flags, common); });
}

void declare_db_import(Command& command) {
  auto& file = command.make<std::string>();
  command.option("file", "FILE", file, "Winners from `db export`", Command::Need::required);
  command.on_run([&](const Common& common) { return import_winners(file, common); });
}

}  // namespace

void declare_db(Command& command) {
  command.subcommands(std::to_array<CommandEntry>({
      {"list", "Print the winners", [](Command& list) { list.on_run(list_winners); }},
      {"check", "Read every page and binary, and report faults", [](Command& check) { check.on_run(check_database); }},
      {"merge", "Add other databases to this one", declare_db_merge},
      {"prune", "Drop trials of older templates and binaries that no winner uses", declare_db_prune},
      {"export", "Write the winners as text, or the trials for other tools", declare_db_export},
      {"import", "Add winners from their text", declare_db_import},
  }));
}

}  // namespace tiletune::cli
