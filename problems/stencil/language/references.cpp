#include "problems/stencil/language/references.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tiletune::stencil {
namespace {

using expression::Parser, expression::Text, expression::Token;

Reference::Member take_member(const Text& update, Parser& parser) {
  const std::array<std::string, 6> members{"next", "prev", "sample", "sum", "min", "max"};
  if (parser.peek().kind != Token::Kind::name) parser.fail_expecting("'next' or 'prev'", "complete the name");
  const std::string_view word = parser.take().text;
  if (parser.peek().is("(")) update.fail(word, fmt::format("functions have no module; write {}(...) alone", word));
  const auto* found = std::ranges::find(members, word);
  if (found == members.end()) update.fail(word, fmt::format("there is no '.{}'; {}", word, suggestion(word, members)));
  parser.canonical += word;
  return static_cast<Reference::Member>(1 + (found - members.begin()));
}

int take_distance(const Text& update, Parser& parser) {
  const bool negative = parser.accept("-", "");
  if (!negative) parser.accept("+", "");
  if (parser.peek().kind != Token::Kind::number || parser.peek().value != std::floor(parser.peek().value)) {
    parser.fail_expecting("a whole number", parser.peek().text == "step"
                                                ? "write series(w) for a value of each step"
                                                : "an offset is a constant distance from the cell, as in u[-1,0]");
  }
  if (parser.peek().value > max_radius) {
    update.fail(parser.peek().text,
                fmt::format("this offset is too far; write at most {} cells along an axis, and reach "
                            "up to {} by reading a local at an offset",
                            max_radius, max_reach));
  }
  return static_cast<int>(parser.take().value) * (negative ? -1 : 1);
}

Offset take_offset(const Text& update, Parser& parser, const Setting& setting) {
  const Token& bracket = parser.take();
  std::vector<int> distances;
  do {
    distances.push_back(take_distance(update, parser));
  } while (parser.accept(",", ""));
  if (!parser.accept("]", "")) parser.fail_expecting("',' or ']'", "an offset is whole numbers, as in u[-1,0]");
  if (const int rank = setting.stencil_rank(); std::ssize(distances) != rank) {
    update.fail(bracket.text,
                fmt::format("this offset has {} number{}, but the shape has {} {}; give one for each axis",
                            distances.size(), distances.size() == 1 ? "" : "s", rank, rank == 1 ? "axis" : "axes"));
  }
  Offset offset;
  for (int axis = 0; axis < axes; ++axis) {
    if (setting.stencil_axis[axis] >= 0) offset.along[axis] = distances[setting.stencil_axis[axis]];
  }
  if (offset != Offset{}) parser.canonical += fmt::format("[{}]", fmt::join(distances, ","));
  return offset;
}

}  // namespace

Text update_text(std::string_view update) {
  if (update.size() > max_update_bytes) {
    throw bad_input(
        fmt::format("the update has {} bytes, and the limit is {}; shorten it, or split it into two stencils",
                    update.size(), max_update_bytes));
  }
  return {update, "an", "update", "u.next", "u"};
}

Reference take_reference(std::string_view name, const Text& update, Parser& parser, const Setting& setting) {
  Reference reference{name};
  if (parser.accept(".", ".")) reference.member = take_member(update, parser);
  if (parser.peek().is("[")) reference.offset = take_offset(update, parser, setting);
  if (parser.peek().is("["))
    update.fail(parser.peek().text, "a field takes one pair of brackets; part the axes with commas, as in u[0,1]");
  if (parser.peek().is("."))
    update.fail(parser.peek().text, "'.next' or '.prev' goes once, before the offset; write u.next[0,1]");
  return reference;
}

std::array<bool, axes + 1> axes_read_along(std::string_view update) {
  constexpr int outside_brackets = axes + 1;
  const Text text = update_text(update);
  std::array<bool, axes + 1> is_read_along{};
  int axis = outside_brackets;
  for (const Token& token : expression::tokens_of(text)) {
    if (token.is("[")) axis = 0;
    if (token.is("]")) axis = outside_brackets;
    if (axis == outside_brackets) continue;
    if (token.is(",")) ++axis;
    if (token.kind != Token::Kind::number || token.value == 0) continue;
    is_read_along[axis] = true;
    if (std::ranges::count(is_read_along, false) == 0)
      text.fail(token.text,
                "with this offset the update reads along all 4 axes; keep one as a batch, with every offset 0");
  }
  return is_read_along;
}

}  // namespace tiletune::stencil
