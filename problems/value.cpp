#include "problems/value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "support/names.hpp"

namespace tiletune {
namespace {

template <class Number>
bool parse_all(std::string_view text, Number& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

const Value* Value::find(std::string_view member) const {
  const auto found = std::ranges::find(items, member, &Value::key);
  return found == items.end() ? nullptr : &*found;
}

const std::string& Value::as_text() const {
  if (form != Form::text) throw error("where a single value belongs; write one value");
  return text;
}

std::int64_t Value::as_integer() const {
  std::int64_t integer = 0;
  if (parse_all(trimmed(as_text()), integer)) return integer;
  double real = 0;
  if (!parse_all(trimmed(text), real) || real != std::floor(real)) {
    const bool is_range = text.find("..") != std::string::npos;
    throw error(is_range ? "which is no whole number; a range goes in a TOML workload, as { min = 1, max = 8192 }"
                         : "which is no whole number; write one such as 4096");
  }
  if (std::abs(real) > 0x1p53) throw error("which is too large; check its digits");
  return static_cast<std::int64_t>(real);
}

double Value::as_real() const {
  double real = 0;
  if (!parse_all(trimmed(as_text()), real)) throw error("which is no number; write one such as 0.125");
  return real;
}

bool Value::as_bool() const {
  constexpr std::array yes{"true", "yes", "y", "1", "1.0"};
  constexpr std::array no{"false", "no", "n", "0", "0.0"};
  const std::string word = lower_case(trimmed(as_text()));
  if (std::ranges::count(yes, word) > 0) return true;
  if (std::ranges::count(no, word) > 0) return false;
  throw error("which is no truth value; write true or false");
}

const std::vector<Value>& Value::as_table() const {
  if (form != Form::table) throw error("where a table belongs; write one such as { name = value }");
  return items;
}

LineError Value::error(std::string_view complaint) const {
  const std::string shown = form == Form::text ? "'" + excerpt(text) + "'" : form == Form::list ? "a list" : "a table";
  return {line, fmt::format("{} is {}, {}", excerpt(key), shown, complaint)};
}

std::string_view trimmed(std::string_view text) {
  constexpr std::array<std::string_view, 7> blanks{" ", "\t", "\r", "\n", "\u00a0", "\u200b", "\ufeff"};
  for (std::size_t before = std::string_view::npos; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string canonical_key(std::string_view key) {
  std::string canonical = lower_case(trimmed(key));
  std::ranges::replace_if(canonical, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return canonical;
}

std::string excerpt(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;  // To the end of a UTF-8 character.
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, ' ');
  return length < text.size() ? shown + "..." : shown;
}

}  // namespace tiletune
