#include "tuner/workload/csv_summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace tiletune::workload {
namespace {

bool is_summary_word(std::string_view cell) {
  constexpr std::array words{"total", "totals", "grand_total", "subtotal", "sum", "average", "avg", "mean"};
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::count(words, canonical_key(cell)) > 0;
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

}  // namespace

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

}  // namespace tiletune::workload
