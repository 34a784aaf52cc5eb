#include "expression/parser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tiletune::expression {
namespace {

constexpr int max_nesting = 100;
constexpr std::size_t max_copied_nodes = 200'000;

/// From the loosest to the tightest, as in C.
enum Precedence { logical_or, logical_and, equality, relation, sum, product, unary };

struct BinaryOperator {
  std::string_view symbol;
  Precedence precedence;
  Op op;
  bool reversed = false;
};

constexpr std::array<BinaryOperator, 13> binary_operators{{
    {"||", logical_or, Op::logical_or},
    {"&&", logical_and, Op::logical_and},
    {"==", equality, Op::equal},
    {"!=", equality, Op::not_equal},
    {"<", relation, Op::less},
    {"<=", relation, Op::less_equal},
    {">", relation, Op::less, true},
    {">=", relation, Op::less_equal, true},
    {"+", sum, Op::add},
    {"-", sum, Op::subtract},
    {"*", product, Op::multiply},
    {"/", product, Op::divide},
    {"%", product, Op::mod},
}};

/// For a word or a symbol that people bring from other languages.
std::string_view remedy_for(std::string_view written, std::string_view otherwise) {
  static const std::map<std::string_view, std::string_view> remedies{
      {"=", "compare with '==', and part assignments with ';' or a new line"},
      {",", "write decimals with a point, and part assignments with ';'"},
      {"[", "only a name takes an offset, so name the value as a local"},
      {"and", "write && and ||"},
      {"or", "write && and ||"},
      {"if", "a choice is written condition ? a : b"},
      {"where", "a choice is written condition ? a : b"},
      {"tan", "write sin(x)/cos(x)"}};
  const auto found = remedies.find(written);
  return found == remedies.end() ? otherwise : found->second;
}

}  // namespace

bool Parser::accept(std::string_view symbol, std::string_view spelling) {
  if (!peek().is(symbol)) return false;
  take();
  canonical += spelling;
  return true;
}

void Parser::fail_expecting(std::string_view expected, std::string_view remedy) const {
  const Token& token = peek();
  const std::string found = token.kind == Token::Kind::end ? fmt::format("the end of the {}", text_.noun)
                            : token.text == "\n"           ? "the end of the line"
                                                           : fmt::format("'{:.40}'", token.text);
  text_.fail(token.text, fmt::format("expected {}, but found {}; {}", expected, found, remedy));
}

void Parser::fail_after_expression(std::string_view expected) const {
  fail_expecting(expected, remedy_for(peek().text, "put an operator between two values"));
}

int Parser::sole_expression() {
  const int node = nested(&Parser::choice).node;
  if (peek().kind == Token::Kind::end) return node;
  const std::string_view usual = "write one expression, and compare with '=='";
  fail_expecting("an operator", peek().kind == Token::Kind::name ? remedy_for(peek().text, usual) : usual);
}

const Token* Parser::next_assignment() {
  while (peek().kind == Token::Kind::separator) take();
  if (peek().kind == Token::Kind::end) return nullptr;
  if (peek().kind != Token::Kind::name) {
    fail_expecting(
        fmt::format("an assignment, such as {} = ...", text_.sample_target),
        canonical.empty() ? "start with the name to assign" : "to continue a line, end it with the operator");
  }
  canonical += fmt::format("{}{}", canonical.empty() ? "" : "; ", peek().text);
  return &take();
}

void Parser::take_equals() {
  if (!accept("=", " = "))
    fail_expecting("'='", fmt::format("each line is an assignment, such as {} = ...", text_.sample_target));
}

int Parser::right_side() {
  const int node = nested(&Parser::choice).node;
  if (peek().kind != Token::Kind::separator && peek().kind != Token::Kind::end)
    fail_after_expression("the end of the assignment");
  return node;
}

/// Bounds the recursion, and with it the stack that a parse needs.
Parser::Value Parser::nested(Value (Parser::*rule)()) {
  if (++depth_ > max_nesting) {
    text_.fail(peek().text,
               fmt::format("this is nested more than {} deep; name the inner parts as locals", max_nesting));
  }
  const Value result = (this->*rule)();
  --depth_;
  return result;
}

Parser::Value Parser::choice() {
  const Value condition = binary(logical_or);
  if (!accept("?", " ? ")) return condition;
  const Value if_true = nested(&Parser::choice);
  if (!accept(":", " : ")) fail_expecting("':'", "a choice is written condition ? a : b");
  return {graph_.apply(Op::select, condition.node, if_true.node, nested(&Parser::choice).node)};
}

Parser::Value Parser::binary(int precedence) {
  if (precedence == unary) return prefixed();
  Value left = binary(precedence + 1);
  for (bool first = true;; first = false) {
    const auto* found = std::ranges::find_if(binary_operators, [&](const BinaryOperator& candidate) {
      return candidate.precedence == precedence && peek().is(candidate.symbol);
    });
    if (found == binary_operators.end()) return left;
    if (!first && (precedence == equality || precedence == relation)) {
      text_.fail(peek().text, "comparisons cannot be chained; write a < b && b < c");
    }
    canonical += precedence == product ? std::string(take().text) : fmt::format(" {} ", take().text);
    const Value right = binary(precedence + 1);
    left = found->reversed ? combine(found->op, right, left) : combine(found->op, left, right);
  }
}

Parser::Value Parser::combine(Op op, Value left, Value right) {
  if (op == Op::multiply) return {graph_.apply(op, left.node, right.node), true, {left.node, right.node}};
  if (op == Op::add || op == Op::subtract) {
    const auto with_sign = [&](int node) { return op == Op::add ? node : graph_.apply(Op::negate, node); };
    if (right.is_product) return {graph_.apply(Op::fma, with_sign(right.factors[0]), right.factors[1], left.node)};
    if (left.is_product) return {graph_.apply(Op::fma, left.factors[0], left.factors[1], with_sign(right.node))};
  }
  return {graph_.apply(op, left.node, right.node)};
}

Parser::Value Parser::prefixed() {
  if (accept("-", "-")) return {graph_.apply(Op::negate, nested(&Parser::prefixed).node)};
  if (accept("!", "!")) return {graph_.apply(Op::logical_not, nested(&Parser::prefixed).node)};
  return accept("+", "") ? nested(&Parser::prefixed) : primary();
}

Parser::Value Parser::primary() {
  if (peek().kind == Token::Kind::number) {
    const Token& number = take();
    const double value = rounded(number.value, graph_.type());
    if (std::isinf(value)) text_.fail(number.text, "this number is beyond the range of f32; rescale it, or use f64");
    canonical += number_text(value, graph_.type());
    return {graph_.constant(value)};
  }
  if (peek().kind == Token::Kind::name) {
    const Token& name = take();
    canonical += name.text;
    return {accept("(", "(") ? call(name) : read_(name)};
  }
  if (!accept("(", "(")) fail_expecting("a number, a name or '('", "complete the expression");
  const Value inner = nested(&Parser::choice);
  if (!accept(")", ")")) fail_after_expression("')'");
  return inner;
}

std::vector<int> Parser::arguments(const Token& name, int count, bool or_more) {
  std::vector<int> values;
  do {
    values.push_back(nested(&Parser::choice).node);
  } while (accept(",", ", "));
  if (!accept(")", ")")) fail_after_expression("',' or ')'");

  const auto given = static_cast<int>(values.size());
  if (given < count || (given > count && !or_more)) {
    text_.fail(name.text, fmt::format("{} cannot take {} argument{}; give it {}{}", name.text, given,
                                      given == 1 ? "" : "s", count, or_more ? " or more" : ""));
  }
  return values;
}

const Operation& Parser::built_in(std::string_view name) const {
  const auto is_function = [](const Operation& each) { return each.syntax != Syntax::symbol; };
  for (const Operation& each : operations) {
    if (is_function(each) && each.name == name) return each;
  }
  std::vector<std::string> names = function_names_;
  for (const Operation& each : operations) {
    if (is_function(each)) names.emplace_back(each.name);
  }
  std::string advice = suggestion(name, names).substr(0, 300);
  if (!advice.ends_with('?')) advice += ", or write [...] for an offset or '*' for a product";
  text_.fail(name, fmt::format("there is no function '{}'; {}", name, remedy_for(name, advice)));
}

int Parser::call(const Token& name) {
  if (const auto result = call_ ? call_(name) : std::nullopt) return *result;
  const Operation& function = built_in(name.text);
  const std::vector<int> values = arguments(name, function.arity, function.syntax == Syntax::chain);
  Node first{.op = function.op};
  std::copy_n(values.begin(), function.arity, first.operands.begin());
  int result = graph_.add(first);
  for (const int next : std::span(values).subspan(function.arity)) result = graph_.apply(function.op, result, next);
  return result;
}

int Parser::copy(std::string_view place, int root, const std::function<int(const Node& leaf)>& replace) {
  // Without recursion, since a sum may be as deep as the text is long.
  std::map<int, int> copies{{root, 0}};
  for (std::vector<int> pending{root}; !pending.empty();) {
    const Node& node = graph_.nodes()[pending.back()];
    pending.pop_back();
    for (const int operand : node.inputs()) {
      if (copies.emplace(operand, 0).second) pending.push_back(operand);
    }
  }
  copied_nodes_ += copies.size();
  if (copied_nodes_ > max_copied_nodes) {
    text_.fail(place, fmt::format("writing out '{}' here passes the limit of {} copied values and operations; compute "
                                  "a costly part once, by assigning it as in {} = ...",
                                  place, max_copied_nodes, text_.sample_target));
  }
  for (auto& [original, position] : copies) {
    Node node = graph_.nodes()[original];
    for (int which = 0; which < operand_count(node.op); ++which) node.operands[which] = copies.at(node.operands[which]);
    position = node.inputs().empty() ? replace(node) : graph_.add(node);
  }
  return copies.at(root);
}

}  // namespace tiletune::expression
