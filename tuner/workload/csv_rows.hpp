#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tiletune::workload {

struct Row {
  int line = 0;
  std::vector<std::string> cells{};  ///< Trimmed, and without the empty ones at the end.
  bool quote_is_open = false;
  bool is_too_wide = false;
};

/// Splits text into rows as RFC 4180 does, but for blanks around a cell.
class RowReader {
 public:
  RowReader(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  [[nodiscard]] char delimiter() const { return delimiter_; }

  /// The next row that is not blank.
  std::optional<Row> next();

 private:
  char take();
  /// False if the closing quote never comes.
  bool read_quoted(std::string& cell);
  /// Whether another cell follows on this row.
  bool read_cell(Row& row);

  std::string_view rest_;
  char delimiter_;
  int line_ = 1;
};

}  // namespace tiletune::workload
