// Markup in which text cannot be mistaken for markup: only a literal pattern is ever trusted.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tiletune::cli {

struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

/// Safe both between tags and inside a quoted attribute.
std::string escaped(std::string_view text);

template <class T>
auto as_markup(const T& value) {
  if constexpr (std::is_same_v<T, Html>) {
    return value.markup;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return escaped(value);
  }
}

/// Like fmt::format, but every value that is text is escaped.
template <class... Values>
Html html(fmt::format_string<decltype(as_markup(std::declval<const Values&>()))...> pattern, const Values&... values) {
  return {fmt::format(pattern, as_markup(values)...)};
}

struct Cell {
  std::string text{};
  std::optional<double> number{};  ///< If set, the cell is right-aligned and sorts by this.
};

/// A click on a heading sorts the rows.
Html sortable_table(const std::vector<std::string>& headings, const std::vector<std::vector<Cell>>& rows);

/// A whole page, with its style and script. It loads nothing.
std::string page(std::string_view title, const Html& body);

}  // namespace tiletune::cli
