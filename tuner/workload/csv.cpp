#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "problems/value.hpp"
#include "support/names.hpp"
#include "tuner/workload/csv_rows.hpp"
#include "tuner/workload/readers.hpp"
#include "tuner/workload/workload.hpp"

namespace tiletune::workload {
namespace {

/// Tells a spreadsheet's rows of totals and averages from its problems.
class Summary {
 public:
  explicit Summary(std::vector<std::string> column_keys) : keys_(std::move(column_keys)) {}

  /// Adds a problem to those that a later row may sum up.
  void include(const Value& table);

  /// Whether the row sums up those before it. Throws a LineError if it could as well be a problem.
  [[nodiscard]] bool matches(const Row& row) const;

 private:
  struct Column {
    double sum = 0;
    int count = 0;
  };

  [[nodiscard]] bool agrees(const std::string& key, const std::string& cell) const;

  std::vector<std::string> keys_;
  std::map<std::string, Column> columns_;
};

bool is_summary_word(std::string_view cell) {
  constexpr std::array words{"total", "totals", "grand_total", "subtotal", "sum", "average", "avg", "mean"};
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::count(words, canonical_key(cell)) > 0;
}

/// Such as #REF!, which is no comment.
bool is_formula_error(std::string_view cell) {
  return cell == "#N/A" || (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?')) &&
                            cell.find_first_of(" abcdefghijklmnopqrstuvwxyz") == std::string_view::npos);
}

/// A formula over a column of words gives an error such as #DIV/0!.
bool is_blank(const std::string& cell) { return cell.empty() || cell.starts_with('#'); }

bool could_be_result(const std::string& cell) { return is_blank(cell) || (cell[0] >= '0' && cell[0] <= '9'); }

/// The number that `text` starts with, or 0.
double leading_number(const std::string& text) {
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// `cell` read with `point` as its decimal mark, and any other mark as one that parts thousands.
double number_with(char point, const std::string& cell) {
  std::string text;
  for (const char letter : cell) {
    if (letter == point) text += '.';
    if (letter == 'e' || letter == 'E' || (letter >= '0' && letter <= '9')) text += letter;
  }
  return leading_number(text);
}

void Summary::include(const Value& table) {
  for (const Value& cell : table.items) {
    Column& column = columns_[cell.key];
    column.sum += leading_number(cell.text);
    ++column.count;
  }
}

bool Summary::agrees(const std::string& key, const std::string& cell) const {
  const auto found = columns_.find(key);
  const Column column = found == columns_.end() ? Column{.count = 1} : found->second;
  return std::ranges::any_of(std::array{number_with('.', cell), number_with(',', cell)}, [&](double number) {
    return number == column.sum || std::abs(number - column.sum / column.count) < 1;  // A mean may be shown rounded.
  });
}

bool Summary::matches(const Row& row) const {
  const auto word = std::ranges::find_if_not(row.cells, could_be_result);
  if (columns_.empty() || word == row.cells.end() || !is_summary_word(*word)) return false;
  if (!std::all_of(word + 1, row.cells.end(), could_be_result)) return false;

  const auto place = static_cast<std::size_t>(word - row.cells.begin());
  if (place >= keys_.size() || keys_[place] != "name") return true;
  for (std::size_t column = 0; column < std::min(row.cells.size(), keys_.size()); ++column) {
    const std::string& cell = row.cells[column];
    if (column == place || is_blank(cell) || keys_[column].empty() || agrees(keys_[column], cell)) continue;
    throw LineError(row.line,
                    fmt::format("'{}' may be a problem or a summary, but its {} is not the sum or mean of the "
                                "rows above; delete the row, or give the problem another name",
                                excerpt(*word), keys_[column]));
  }
  return true;
}

std::string key_of_heading(const std::string& heading) {
  const Key* key = tabular_kind().key_spelt(heading);
  if (key != nullptr && key->needs_exact_heading && heading != key->name) return "";
  return key != nullptr ? key->name : heading == "name" ? heading : "";
}

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) { return std::isdigit(letter) != 0; });
}

/// Skipping a problem as if it were a title would lose it silently.
void refuse_problems_above(const Header& header, std::string_view text) {
  RowReader reader(text, header.below.delimiter());
  for (auto row = reader.next(); row && row->line < header.row.line; row = reader.next()) {
    if (std::ranges::count_if(row->cells, is_digits) >= 3 && !row->cells.front().starts_with('#')) {
      throw LineError(row->line, fmt::format("this row of sizes is above the header on line {}; move it below, or give "
                                             "each table a file of its own",
                                             header.row.line));
    }
  }
}

/// A synonym of one letter yields to any other column for its key: `B` may be a batch, or describe the matrix.
void drop_doubtful_letters(Header& header) {
  for (std::size_t column = 0; column < header.keys.size(); ++column) {
    std::string& key = header.keys[column];
    if (key.size() > 1 && header.row.cells[column].size() == 1 && std::ranges::count(header.keys, key) > 1) key.clear();
  }
}

/// Columns of results and notes are passed over. One that may be a slip for a key would change the problems unseen.
void check_unknown_columns(const Header& header, const Warn& warn) {
  std::vector<std::string> unknown;
  for (std::size_t column = 0; column < header.keys.size(); ++column) {
    const std::string heading = heading_in(header.row.cells[column]);
    if (heading.empty() || !header.keys[column].empty()) continue;
    for (const Key& key : tabular_kind().keys) {
      if (key.needs_exact_heading || std::ranges::count(header.keys, key.name) > 0 || !is_near_miss(heading, key.name))
        continue;
      throw LineError(header.row.line,
                      fmt::format("unknown column '{}'; did you mean '{}'? If not, rename or delete it",
                                  excerpt(heading), key.name));
    }
    unknown.push_back(excerpt(header.row.cells[column]));
  }
  if (unknown.empty()) return;
  warn(header.row.line, fmt::format("passing over the columns that are no keys: {}", fmt::join(unknown, ", ")));
}

/// "1,024" without quotes is two cells, of which the second has a zero in front as no size does.
std::optional<std::string> split_number(const Row& row, const Header& header) {
  for (std::size_t column = 1; header.below.delimiter() == ',' && column < row.cells.size(); ++column) {
    const std::string &front = row.cells[column - 1], &back = row.cells[column];
    if (is_digits(front) && front.size() <= 3 && is_digits(back) && back.size() == 3 && back[0] == '0')
      return fmt::format("{},{}", front, back);
  }
  return std::nullopt;
}

/// The digits of a number such as "1,048,576", or nothing if `text` is not grouped in threes by `separator`.
std::optional<std::string> ungrouped(std::string_view text, std::string_view separator) {
  const std::size_t first = text.find(separator);
  if (first > 3 || !is_digits(text.substr(0, first)) || text.starts_with('0')) return std::nullopt;
  std::string digits(text.substr(0, first));
  for (text.remove_prefix(first); text.starts_with(separator); text.remove_prefix(separator.size() + 3)) {
    const std::string_view group = text.substr(separator.size(), 3);
    if (group.size() < 3 || !is_digits(group)) return std::nullopt;
    digits += group;
  }
  const bool has_zero_fraction = text.size() > 1 && (text[0] == '.' || text[0] == ',') &&
                                 !text.starts_with(separator) &&
                                 text.find_first_not_of('0', 1) == std::string_view::npos;
  return text.empty() || has_zero_fraction ? std::optional(digits) : std::nullopt;
}

/// Undoes a spreadsheet's formatting of a number: thousands separators, and a decimal comma.
std::string plain_number(const Value& cell, char delimiter) {
  for (const std::string_view separator : {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2019"}) {
    const std::optional<std::string> digits = ungrouped(cell.text, separator);
    if (!digits) continue;
    // Sizes are whole, so "4,096" has one reading. But "4,000" may be 4, and "4.096" a slip, where commas part cells.
    const bool may_be_decimal = separator == "." ? delimiter != ';' || cell.text.ends_with("000")
                                                 : separator == "," && delimiter != ',' && cell.text.ends_with("000");
    if (may_be_decimal && cell.text.size() == digits->size() + 1) {
      throw cell.error(
          fmt::format("where '{}' may mark decimals or thousands; write it without, as in {}", separator, *digits));
    }
    return *digits;
  }
  std::string text = cell.text;
  const std::size_t comma = text.find(',');
  if (comma != std::string::npos && is_digits(text.substr(0, comma)) &&
      text.find_first_not_of('0', comma + 1) == std::string::npos) {
    text[comma] = '.';
  }
  return text;
}

bool is_comment(const Row& row, const Header& header) {
  const std::string& first = row.cells.front();
  return first.starts_with('#') &&
         (row.cells.size() == 1 || (header.keys.front() != "name" && !is_formula_error(first)));
}

Value table_of(const Row& row, const Header& header) {
  Value table{.key = tabular_kind().name, .line = row.line, .form = Value::Form::table};
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    Value cell{column < header.keys.size() ? header.keys[column] : "", row.cells[column], row.line};
    const bool is_row_number = column == 0 && cell.key.empty();  // As pandas and R write them.
    const bool is_passed_over = cell.key.empty() && column < header.keys.size() && !header.row.cells[column].empty();
    if (cell.text.empty() || is_row_number || is_passed_over) continue;
    if (cell.key.empty()) {
      throw LineError(row.line, fmt::format("'{}' is in column {}, which has no heading; name the column, or quote a "
                                            "cell that holds a separator",
                                            excerpt(cell.text), column + 1));
    }
    if (cell.key != "name") cell.text = plain_number(cell, header.below.delimiter());
    // BLAS benchmarks give a type for each matrix, where one key stands for two.
    const Value* earlier = table.find(cell.key);
    const auto first_column = std::ranges::find(header.keys, cell.key) - header.keys.begin();
    const bool is_synonym = heading_in(header.row.cells[first_column]) != heading_in(header.row.cells[column]);
    if (earlier != nullptr && is_synonym) {
      if (earlier->text == cell.text) continue;
      throw LineError(
          row.line, fmt::format("the columns {} and {} both give {}, and differ; keep one",
                                excerpt(header.row.cells[first_column]), excerpt(header.row.cells[column]), cell.key));
    }
    table.items.push_back(std::move(cell));
  }
  return table;
}

/// Those of a file that another program wrote with no header, if the kind knows any of its rows.
std::optional<std::vector<Value>> tables_of_records(std::string_view text, char delimiter, const Warn& warn) {
  std::vector<Value> tables;
  std::vector<Row> unread;
  bool is_known = false;
  RowReader reader(text, delimiter);
  while (std::optional<Row> row = reader.next()) {
    std::optional<Value> table = row->cells.empty() ? std::nullopt : tabular_kind().table_of_record(row->cells);
    is_known |= table.has_value();
    if (!table) unread.push_back(std::move(*row));
    if (!table || table->items.empty()) continue;
    if (tables.size() == most_problems) throw too_many_problems(row->line);
    for (Value& member : table->items) member.line = row->line;
    tables.push_back({tabular_kind().name, "", row->line, Value::Form::table, std::move(table->items)});
  }
  if (!is_known) return std::nullopt;
  if (!unread.empty()) {
    warn(unread.front().line,
         fmt::format("passing over this row and {} more, which state nothing that can be tuned", unread.size() - 1));
  }
  return tables;
}

}  // namespace

bool has_csv_header(std::string_view text) { return find_header(text, key_of_heading).has_value(); }

std::vector<Value> tables_of_csv(std::string_view text, const Warn& warn) {
  std::optional<Header> header = find_header(text, key_of_heading);
  if (!header) {
    for (const char delimiter : delimiters) {
      if (auto tables = tables_of_records(text, delimiter, warn)) return std::move(*tables);
    }
    throw LineError(
        1, fmt::format("there is no header row; name the columns, as in {}, parted by commas, semicolons or tabs",
                       fmt::join(tabular_kind().dimensions, ",")));
  }
  drop_doubtful_letters(*header);
  check_unknown_columns(*header, warn);
  refuse_problems_above(*header, text);
  std::vector<Value> tables;
  Summary summary(header->keys);
  bool has_split_number = false;
  while (const std::optional<Row> row = header->below.next()) {
    if (row->quote_is_open) throw LineError(row->line, "a quote is never closed; close it, or write it twice");
    if (row->is_too_wide) throw LineError(row->line, "the row has too many cells; put each problem on its own line");
    if (is_comment(*row, *header) || std::ranges::equal(row->cells, header->row.cells, {}, heading_in, heading_in) ||
        summary.matches(*row))
      continue;
    if (tables.size() == most_problems) throw too_many_problems(row->line);
    summary.include(tables.emplace_back(table_of(*row, *header)));
    if (const auto number = split_number(*row, *header); number && !std::exchange(has_split_number, true)) {
      warn(
          row->line,
          fmt::format("{} is read as two cells, but may be one number that was split; if so, drop its comma", *number));
    }
  }
  return tables;
}

}  // namespace tiletune::workload
