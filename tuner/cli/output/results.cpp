#include "tuner/cli/output/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "kernel_templates/plan/target.hpp"
#include "tuner/cli/output/output.hpp"
#include "tuner/cli/problems.hpp"

namespace tiletune::cli {
namespace {

ClassSummary summarise(const std::string& name, const std::vector<double>& ratios) {
  double log_sum = 0;
  for (const double ratio : ratios) log_sum += std::log(ratio);
  const auto [least, most] = std::ranges::minmax(ratios);
  return {name, ratios.size(), std::exp(log_sum / static_cast<double>(ratios.size())), least, most};
}

/// Leaves out those whose group has an empty name.
std::vector<ClassSummary> summarise_groups(std::span<const Speedup> speedups, std::string (*group_of)(const Speedup&)) {
  using Group = std::pair<std::string, std::vector<double>>;
  std::vector<Group> groups;
  for (const Speedup& speedup : speedups) {
    const std::string name = group_of(speedup);
    if (name.empty()) continue;
    auto found = std::ranges::find(groups, name, &Group::first);
    if (found == groups.end()) found = groups.insert(found, {name, {}});
    found->second.push_back(speedup.ratio);
  }
  std::vector<ClassSummary> summaries(groups.size());
  std::ranges::transform(groups, summaries.begin(), [](const Group& one) { return summarise(one.first, one.second); });
  return summaries;
}

const char* origin_word(const db::Winner& winner) { return winner.measured() ? "measured" : "predicted"; }

Json json_of(const ResultRow& row) {
  Json object{{"name", row.name},  {"key", row.key},    {"device", row.device_key}, {"origin", nullptr},
              {"family", nullptr}, {"config", nullptr}, {"time_us", nullptr},       {"trials", row.trials}};
  if (!row.error.empty()) object["error"] = row.error;
  if (!row.winner) return object;
  const db::Winner& winner = *row.winner;
  object.update({{"origin", origin_word(winner)},
                 {"family", winner.variant.family},
                 {"config", winner.variant.config},
                 {"stale", !engine::has_current_template(winner.variant)},
                 {"finished", winner.finished},
                 {"tuning_s", winner.tuning_s}});
  if (winner.time_us) object["time_us"] = *winner.time_us;
  if (winner.time_us && row.problem) {
    const Rate rate = rate_of(*row.problem, *winner.time_us);
    object[rate.json_key()] = rate.value;
  }
  if (const auto& comparison = winner.comparison) {
    object.update({{"baseline", comparison->baseline},
                   {"baseline_us", comparison->baseline_us},
                   {"speedup", comparison->speedup()}});
  }
  return object;
}

std::string table_of(std::span<const ResultRow> rows) {
  const bool has_one_device =
      std::ranges::count(rows, rows.front().device_key, &ResultRow::device_key) == std::ssize(rows);
  Table table({"name", "problem", "device", "origin", "family", ">time us", ">rate", ">speed-up", "over", ">trials"});
  for (const ResultRow& row : rows) {
    const db::Winner winner = row.winner.value_or(db::Winner{});
    table.add({row.name, row.problem ? row.problem->summary : row.key, has_one_device ? "" : row.device_key,
               state_of(row), winner.variant.family, winner.time_us ? rounded(*winner.time_us) : "-",
               winner.time_us && row.problem ? rate_of(*row.problem, *winner.time_us).text() : "",
               winner.comparison ? speedup_text(winner.comparison->speedup()) : "",
               winner.comparison ? winner.comparison->baseline : "", std::to_string(row.trials)});
  }
  return table.text();
}

}  // namespace

std::vector<db::Entry> picked_entries(std::vector<db::Entry> entries, const Common& common) {
  const std::string device_key = common.target.empty() ? "" : preset(common.target).key();
  for (db::Entry& entry : entries) {
    std::ranges::stable_partition(entry.problem.names,
                                  [&](const std::string& name) { return is_picked(common, name); });
  }
  std::erase_if(entries, [&](const db::Entry& entry) {
    return !is_picked(common, name_of(entry.problem)) ||
           (!device_key.empty() && !db::describes(entry.device, device_key));
  });
  std::ranges::stable_sort(
      entries, {}, [](const db::Entry& entry) { return std::pair(name_of(entry.problem), entry.problem.sizes); });
  return entries;
}

std::string name_of(const db::Problem& record) { return record.names.empty() ? "" : record.names.front(); }

std::optional<Problem> problem_of(const db::Problem& record) {
  try {
    for (Problem& problem : problems_of(spec_from_json_text(record.spec))) {
      if (problem.key == record.key) return std::move(problem);
    }
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

ResultRow row_of(const db::Entry& entry) {
  return {name_of(entry.problem), entry.problem.key, problem_of(entry.problem),
          entry.device.key,       entry.winner,      static_cast<std::size_t>(entry.trials)};
}

std::string state_of(const ResultRow& row) {
  if (!row.winner) return row.error.empty() ? "unfinished" : "failed";
  return fmt::format("{}{}{}", origin_word(*row.winner), row.winner->finished ? "" : ", unfinished",
                     engine::has_current_template(row.winner->variant) ? "" : ", stale");
}

void print_results(std::span<const ResultRow> rows, const Common& common) {
  if (common.json) {
    Json array = Json::array();
    for (const ResultRow& row : rows) array.push_back(json_of(row));
    print_json(array);
  } else if (!rows.empty()) {
    print(table_of(rows));
  }
}

std::vector<ClassSummary> summarise_classes(std::span<const Speedup> speedups) {
  return summarise_groups(speedups, [](const Speedup& one) {
    const std::size_t slash = one.name.find('/');
    return one.name.substr(0, slash == std::string::npos ? 0 : slash);
  });
}

std::vector<ClassSummary> summarise_kinds(std::span<const Speedup> speedups) {
  return summarise_groups(speedups, [](const Speedup& one) {
    if (one.kind == nullptr) return std::string();
    std::string noun = one.kind->noun;
    return "all " + noun.insert(std::min(noun.find(' '), noun.size()), "s");  // As in "kernels of your own".
  });
}

std::string speedup_text(double ratio) { return fmt::format("{:.2f} x", ratio); }

}  // namespace tiletune::cli
