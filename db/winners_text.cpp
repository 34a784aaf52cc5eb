#include "db/winners_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "db/schema.hpp"
#include "db/upkeep.hpp"
#include "support/files.hpp"

namespace tiletune::db {
namespace {

using Json = nlohmann::ordered_json;

constexpr int text_format = 1;
constexpr std::size_t most_text_bytes = 256 << 20;
constexpr int most_nesting = 16;

/// What a reviewer looks for comes first, and what only a program needs comes last.
Json line_of(const Entry& entry) {
  const Winner& winner = *entry.winner;
  std::vector<std::string> names = entry.problem.names;
  std::ranges::sort(names);
  Json line{{"key", entry.problem.key},
            {"device", entry.device.key},
            {"names", names},
            {"family", winner.variant.family},
            {"config", winner.variant.config},
            {"origin", winner.measured() ? "measured" : "predicted"},
            {"time_us", winner.measured() ? Json(*winner.time_us) : Json()}};
  if (const auto& bench = winner.comparison) {
    line["bench"] = {{"baseline", bench->baseline}, {"time_us", bench->time_us}, {"baseline_us", bench->baseline_us}};
  }
  for (const Span& span : winner.spans) {
    line["spans"].push_back({{"min", span.min_size},
                             {"max", span.max_size},
                             {"family", span.variant.family},
                             {"config", span.variant.config},
                             {"time_us", span.time_us},
                             {"template_hash", span.variant.template_hash},
                             {"compiler", span.variant.compiler},
                             {"source_hash", span.source_hash}});
  }
  line.update({{"finished", winner.finished},
               {"tuning_s", winner.tuning_s},
               {"template_hash", winner.variant.template_hash},
               {"compiler", winner.variant.compiler},
               {"source_hash", winner.source_hash},
               {"kind", entry.problem.kind},
               {"sizes", entry.problem.sizes},
               {"spec", entry.problem.spec},
               {"architecture", entry.device.architecture},
               {"target", entry.device.target},
               {"format", text_format}});
  return line;
}

template <class T>
T member(const Json& object, const char* name) {
  try {
    return object.at(name).get<T>();
  } catch (const Json::exception&) {
    throw bad_input(fmt::format("'{}' is missing or of the wrong type; mend the line, or export it again", name));
  }
}

double positive_time(const Json& object, const char* name) {
  const auto time_us = member<double>(object, name);
  if (time_us <= 0) throw bad_input(fmt::format("'{}' is not above 0; mend the line, or export it again", name));
  return time_us;
}

Variant variant_of(const Json& object) {
  const auto text = [&](const char* name) { return member<std::string>(object, name); };
  return {text("family"), text("config"), text("template_hash"), text("compiler")};
}

std::vector<Span> spans_of(const Json& line) {
  std::vector<Span> spans;
  for (const Json& each : member<std::vector<Json>>(line, "spans")) {
    Span span{member<std::int64_t>(each, "min"), member<std::int64_t>(each, "max"), variant_of(each),
              member<std::string>(each, "source_hash"), positive_time(each, "time_us")};
    if (span.min_size > span.max_size || span.min_size <= (spans.empty() ? -1 : spans.back().max_size))
      throw bad_input("'spans' overlap or do not ascend; mend the line, or export it again");
    spans.push_back(std::move(span));
  }
  return spans;
}

Winner winner_of(const Json& line) {
  const auto text = [&](const char* name) { return member<std::string>(line, name); };
  Winner winner{.variant = variant_of(line),
                .source_hash = text("source_hash"),
                .finished = member<bool>(line, "finished"),
                .tuning_s = member<double>(line, "tuning_s")};
  if (text("origin") == "measured") {
    winner.time_us = positive_time(line, "time_us");
  } else if (text("origin") != "predicted") {
    throw bad_input("'origin' is neither measured nor predicted; mend the line, or export it again");
  }
  if (line.contains("bench")) {
    const Json& bench = line["bench"];
    winner.comparison = {member<std::string>(bench, "baseline"), positive_time(bench, "time_us"),
                         positive_time(bench, "baseline_us")};
  }
  if (line.contains("spans")) winner.spans = spans_of(line);
  return winner;
}

Entry entry_of(std::string_view line_text) {
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    return depth < most_nesting;
  };
  const Json line = Json::parse(line_text, is_shallow, /*allow_exceptions=*/false);
  if (!line.is_object()) {
    throw bad_input(line_text.starts_with("<<<<<<<")
                        ? "this is a merge conflict; keep the lines of one side, or of both"
                        : "this is no winner; each line must be one that `tiletune db export` wrote");
  }
  if (member<int>(line, "format") > text_format) {
    throw bad_input("this winner was written by a newer tiletune; use that one");
  }
  const auto text = [&](const char* name) { return member<std::string>(line, name); };
  return {.problem = {text("key"), text("kind"), member<std::vector<std::int64_t>>(line, "sizes"), text("spec"),
                      member<std::vector<std::string>>(line, "names")},
          .device = {text("device"), member<int>(line, "architecture"), text("target")},
          .winner = winner_of(line)};
}

/// For each problem and device, whether its winner is measured.
std::map<std::pair<std::string, std::string>, bool> origins_in(std::string_view text) {
  std::map<std::pair<std::string, std::string>, bool> origins;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    try {
      const Entry entry = entry_of(line);
      origins[{entry.problem.key, entry.device.key}] |= entry.winner->measured();
    } catch (const Error&) {
      continue;  // Such as the marks of a merge conflict, which an export mends.
    }
  }
  return origins;
}

}  // namespace

std::string winners_text(std::span<const Entry> entries) {
  std::vector<std::string> lines;
  for (const Entry& entry : entries) {
    if (entry.winner) lines.push_back(line_of(entry).dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  std::ranges::sort(lines);
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  return text;
}

bool holds_winners_text(std::string_view text) {
  return text.starts_with(R"({"key":)") || text.find("\n{\"key\":") != std::string_view::npos;
}

std::size_t winners_lost(std::string_view older, std::string_view newer) {
  const auto kept = origins_in(newer);
  return std::ranges::count_if(origins_in(older), [&](const auto& old) {
    const auto found = kept.find(old.first);
    return found == kept.end() || (old.second && !found->second);
  });
}

std::vector<Entry> read_winners_text(const std::filesystem::path& path) {
  if (std::error_code error; std::filesystem::is_regular_file(path, error) && is_sqlite_file(path)) {
    throw bad_input(
        fmt::format("{0} is a database, not winners as text; add it with `tiletune db merge {0}`", path.string()));
  }
  const std::string text = read_file(path, most_text_bytes);
  std::vector<Entry> entries;
  std::size_t start = 0;
  for (int number = 1; start < text.size(); ++number) {
    const std::string_view line = std::string_view(text).substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    try {
      if (line.find_first_not_of(" \t\r") != std::string_view::npos) entries.push_back(entry_of(line));
    } catch (const Error& error) {
      throw within(fmt::format("{}:{}", path.string(), number), error);
    }
  }
  return entries;
}

Database open_database_or_text(const std::filesystem::path& path, const KeepWaiting& keep_waiting) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) || is_sqlite_file(path)) return {path, Access::read, keep_waiting};
  Database database = Database::in_memory();
  merge_winners(database, read_winners_text(path), [](const Variant&) { return true; });
  connection_of(database).forbid_writes();
  return database;
}

}  // namespace tiletune::db
