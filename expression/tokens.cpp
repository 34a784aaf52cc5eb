#include "expression/tokens.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "support/error.hpp"

namespace tiletune::expression {
namespace {

constexpr std::size_t longest_name = 64;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool starts_name(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool continues_name(char c) { return starts_name(c) || is_digit(c); }
constexpr bool is_printable(char c) { return c >= ' ' && c <= '~'; }

/// Longer symbols come first.
constexpr std::array<std::string_view, 23> symbols{"<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "<",
                                                   ">",  "!",  "?",  ":",  "=",  ",",  ".", "(", ")", "[", "]"};

/// What other languages have, and what to write here, around a sample assignment.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> foreign_symbols{{
    {"**", "write pow(x, y)"},
    {"^", "write pow(x, y)"},
    {"//", "start a comment with '#'"},
    {"/*", "start a comment with '#'"},
    {"+=", "write the whole sum, as in {} = {} + ..."},
    {"-=", "write the whole difference, as in {} = {} - ..."},
    {"\\", "a line continues after an operator or inside brackets"},
    {"&", "write '&&'"},
    {"|", "write '||'"},
    {"\u2212", "write an ASCII '-'"},
    {"\u2013", "write an ASCII '-'"},
}};

class Scanner {
 public:
  explicit Scanner(const Text& text) : text_(text), rest_(text.written) {}

  std::vector<Token> scan() && {
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      const char first = rest_.front();
      if (first == '\n' && line_continues()) {
        rest_.remove_prefix(1);
      } else if (first == '\n' || first == ';') {
        require_closed();
        take(Token::Kind::separator, 1);
      } else if (starts_name(first)) {
        scan_name();
      } else if (is_digit(first) || (first == '.' && rest_.size() > 1 && is_digit(rest_[1]))) {
        scan_number();
      } else {
        scan_symbol();
      }
    }
    require_closed();
    // Directly behind the last token, so that a caret points at the line that is unfinished.
    const std::string_view last = tokens_.empty() ? text_.written.substr(0, 0) : tokens_.back().text;
    tokens_.push_back({Token::Kind::end, last.substr(last.size())});
    return std::move(tokens_);
  }

 private:
  void take(Token::Kind kind, std::size_t length, double value = 0) {
    tokens_.push_back({kind, rest_.substr(0, length), value});
    rest_.remove_prefix(length);
  }

  void skip_blanks() {
    constexpr std::array<std::string_view, 5> blanks{" ", "\t", "\r", "\u00a0", "\ufeff"};
    while (!rest_.empty()) {
      const auto* blank = std::ranges::find_if(blanks, [&](std::string_view text) { return rest_.starts_with(text); });
      if (blank == blanks.end() && rest_.front() != '#') return;
      rest_.remove_prefix(blank != blanks.end() ? blank->size() : std::min(rest_.find('\n'), rest_.size()));
    }
  }

  [[nodiscard]] bool line_continues() const {
    if (!open_.empty()) return true;
    if (tokens_.empty()) return false;
    const Token& last = tokens_.back();
    return last.kind == Token::Kind::symbol && !last.is(")") && !last.is("]") && !last.is(".");
  }

  void require_closed() const {
    if (open_.empty()) return;
    const std::string_view bracket = open_.back();
    text_.fail(bracket, fmt::format("this '{}' is never closed; add '{}'", bracket, closer_of(bracket)));
  }

  static std::string_view closer_of(std::string_view bracket) { return bracket == "(" ? ")" : "]"; }

  void scan_name() {
    const std::size_t length = std::ranges::find_if_not(rest_, continues_name) - rest_.begin();
    if (length > longest_name) {
      text_.fail(rest_, fmt::format("this name is too long; use at most {} characters", longest_name));
    }
    take(Token::Kind::name, length);
  }

  void scan_number() {
    double value = 0;
    const auto [end, status] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (status != std::errc{}) text_.fail(rest_, "this number is beyond the range of f64; rescale it");
    std::size_t length = end - rest_.data();
    if (length < rest_.size() && (*end == 'f' || *end == 'F')) ++length;  // C's suffix, which changes nothing here
    if (length < rest_.size() && (continues_name(rest_[length]) || rest_[length] == '.')) {
      text_.fail(rest_.substr(length),
                 "a number cannot go on like this; numbers are decimal, as in 1e-3, and a product needs '*'");
    }
    take(Token::Kind::number, length, value);
  }

  void scan_symbol() {
    const auto* symbol = std::ranges::find_if(symbols, [&](std::string_view text) { return rest_.starts_with(text); });
    const std::size_t length = symbol == symbols.end() ? 0 : symbol->size();
    for (const auto& [text, remedy] : foreign_symbols) {
      if (text.size() > length && rest_.starts_with(text)) {
        text_.fail(rest_, fmt::format("there is no operator '{}'; {}", text,
                                      fmt::format(fmt::runtime(remedy), text_.sample_target, text_.sample_value)));
      }
    }
    if (length == 0) {
      text_.fail(rest_, is_printable(rest_.front()) ? fmt::format("'{}' means nothing in {} {}; remove it",
                                                                  rest_.front(), text_.article, text_.noun)
                                                    : "this character is not printable ASCII; retype it");
    }
    take(Token::Kind::symbol, length);
    match_bracket(tokens_.back());
  }

  void match_bracket(const Token& token) {
    if (token.is("(") || token.is("[")) open_.push_back(token.text);
    if (!token.is(")") && !token.is("]")) return;
    if (open_.empty()) text_.fail(token.text, fmt::format("this '{}' closes nothing; remove it", token.text));
    if (token.text != closer_of(open_.back())) {
      text_.fail(token.text,
                 fmt::format("'{}' cannot close '{}'; write '{}'", token.text, open_.back(), closer_of(open_.back())));
    }
    open_.pop_back();
  }

  const Text& text_;
  std::string_view rest_;
  std::vector<Token> tokens_;
  std::vector<std::string_view> open_;
};

/// One printable character for each character of `text`, so that columns line up on any terminal.
std::string shown(std::string_view text) {
  std::string printable;
  for (const char c : text) {
    const bool continues_utf8 = (static_cast<unsigned char>(c) & 0xc0) == 0x80;
    if (!continues_utf8) printable += is_printable(c) ? c : c == '\t' || c == '\r' ? ' ' : '?';
  }
  return printable;
}

}  // namespace

std::vector<Token> tokens_of(const Text& text) { return Scanner(text).scan(); }

void Text::fail(std::string_view place, const std::string& message) const {
  constexpr std::size_t context = 60;  // characters shown on each side of the caret
  const std::string_view before = written.substr(0, place.data() - written.data());
  const std::string_view after = written.substr(before.size());
  std::string left = shown(before.substr(before.rfind('\n') + 1));
  std::string right = shown(after.substr(0, after.find('\n')));
  const std::size_t column = left.size() + 1;
  if (left.size() > context) left = "..." + left.substr(left.size() - context);
  if (right.size() > context) right = right.substr(0, context) + "...";
  throw bad_input(fmt::format("{} line {}, column {}: {}\n  {}{}\n  {}^", noun, std::ranges::count(before, '\n') + 1,
                              column, message, left, right, std::string(left.size(), ' ')));
}

}  // namespace tiletune::expression
