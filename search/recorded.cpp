#include "search/recorded.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <span>

#include "search/strategy.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/names.hpp"

namespace tiletune::search {
namespace {

struct Row {
  std::size_t line = 0;
  std::vector<std::string_view> cells;

  [[nodiscard]] Error error(const std::string& message) const {
    return bad_input("line " + std::to_string(line) + ": " + message);
  }
};

std::string_view without_padding(std::string_view cell) {
  constexpr std::string_view padding = " \t\r\"";
  cell.remove_prefix(std::min(cell.find_first_not_of(padding), cell.size()));
  return cell.substr(0, cell.find_last_not_of(padding) + 1);
}

/// Blank ones are left out.
std::vector<Row> rows_of(std::string_view csv) {
  if (csv.starts_with("\xEF\xBB\xBF")) csv.remove_prefix(3);
  std::vector<Row> rows;
  Row row{.line = 1};
  std::size_t line = 1;
  bool quoted = false;
  for (std::size_t start = 0, at = 0; at <= csv.size(); ++at) {
    const char next = at < csv.size() ? csv[at] : '\n';
    line += next == '\n' ? 1 : 0;
    quoted = quoted != (next == '"');
    if (quoted || (next != ',' && next != '\n')) continue;
    row.cells.push_back(without_padding(csv.substr(start, at - start)));
    start = at + 1;
    if (next == ',') continue;
    if (!std::ranges::all_of(row.cells, &std::string_view::empty)) rows.push_back(std::move(row));
    row = {.line = line};
  }
  if (quoted) throw row.error("a quote is never closed; close it");
  return rows;
}

std::optional<double> number_in(std::string_view cell) {
  double value = 0;
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc{} && end == cell.end() && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::size_t column_named(const Row& header, const std::string& name) {
  const auto found = std::ranges::find(header.cells, name, lower_case);
  if (found == header.cells.end()) {
    throw header.error("there is no column '" + name +
                       "'; give the parameters, then status and time_ms, parted by commas");
  }
  return found - header.cells.begin();
}

/// Numbers ascend and words are in alphabetical order, so that the order of the rows does not matter.
/// Sets each row's position on the axis.
Axis axis_of(const std::vector<Row>& rows, std::size_t column, std::vector<std::size_t>& positions) {
  const auto body = std::span(rows).subspan(1);
  const bool numeric =
      std::ranges::all_of(body, [&](const Row& row) { return number_in(row.cells[column]).has_value(); });
  const auto key_of = [&](const Row& row) {
    return numeric ? std::pair(*number_in(row.cells[column]), std::string_view()) : std::pair(0.0, row.cells[column]);
  };
  std::map<std::pair<double, std::string_view>, std::size_t> distinct;
  for (const Row& row : body) distinct[key_of(row)];
  Axis axis{.name = std::string(rows.front().cells[column])};
  for (auto& [key, position] : distinct) {
    position = axis.values.size();
    axis.values.push_back(numeric ? key.first : position);
  }
  axis.labels.resize(axis.values.size());
  positions.clear();
  for (const Row& row : body) {
    positions.push_back(distinct[key_of(row)]);
    axis.labels[positions.back()] = row.cells[column];
  }
  return axis;
}

double time_in(const Row& row, std::size_t status_column, std::size_t time_column) {
  if (lower_case(row.cells[status_column]) != "ok") return failed;
  const auto time_ms = time_column < row.cells.size() ? number_in(row.cells[time_column]) : std::nullopt;
  if (!time_ms || *time_ms <= 0) throw row.error("the status is ok but time_ms is no positive number; correct either");
  return *time_ms;
}

}  // namespace

RecordedSpace parse_recorded_space(std::string_view csv) {
  const std::vector<Row> rows = rows_of(csv);
  if (rows.size() < 2) throw bad_input("there are no configs; give a header and a row for each config");
  const std::size_t status_column = column_named(rows.front(), "status");
  const std::size_t time_column = column_named(rows.front(), "time_ms");
  for (const Row& row : rows) {
    if (row.cells.size() <= status_column) throw row.error("the row ends before its status; give every column");
  }

  Space space;
  std::vector<Config> configs(rows.size() - 1);
  std::vector<std::size_t> positions;
  for (std::size_t column = 0; column < status_column; ++column) {
    Axis axis = axis_of(rows, column, positions);
    if (axis.values.size() == 1) continue;
    const std::size_t added = space.add(std::move(axis));
    for (std::size_t i = 0; i < configs.size(); ++i) configs[i].index[added] = positions[i];
  }

  std::vector<std::size_t> order(configs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) -> const Config& { return configs[i]; });
  RecordedSpace recorded;
  std::vector<Config> sorted;
  for (const std::size_t i : order) {
    if (!sorted.empty() && sorted.back() == configs[i])
      throw rows[i + 1].error("this config has an earlier row; keep one");
    sorted.push_back(configs[i]);
    recorded.times_ms.push_back(time_in(rows[i + 1], status_column, time_column));
  }
  if (std::ranges::min(recorded.times_ms) == failed)
    throw bad_input("no row has the status ok; record a space that runs");
  recorded.domain.add(space.axes(), std::move(sorted));
  return recorded;
}

RecordedSpace read_recorded_space(const std::filesystem::path& path) {
  constexpr std::size_t most_bytes = std::size_t{256} << 20;
  const std::string csv = read_file(path, most_bytes);
  try {
    return parse_recorded_space(csv);
  } catch (const Error& error) {
    throw within(path.string(), error);
  }
}

std::vector<double> replay(const RecordedSpace& space, std::string_view strategy, std::size_t trials,
                           std::uint64_t seed) {
  constexpr std::size_t batch = 8;
  trials = std::min(trials, space.domain.size());
  const double optimum_ms = std::ranges::min(space.times_ms);
  const std::unique_ptr<Strategy> searcher = make_strategy(strategy, space.domain, seed);
  std::vector<double> fractions;
  double best_ms = failed;
  while (fractions.size() < trials) {
    for (const Point point : searcher->ask(std::min(batch, trials - fractions.size()))) {
      searcher->tell(point, space.times_ms[point]);
      best_ms = std::min(best_ms, space.times_ms[point]);
      fractions.push_back(optimum_ms / best_ms);
    }
  }
  return fractions;
}

}  // namespace tiletune::search
