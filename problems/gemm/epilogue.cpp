#include "problems/gemm/epilogue.hpp"

#include <fmt/format.h>

#include <map>

#include "expression/functions.hpp"
#include "problems/gemm/activations.hpp"
#include "problems/gemm/scales.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::gemm {
namespace {

using expression::Op;
using expression::Token;

/// A call has other uses for these.
constexpr std::array<std::string_view, 15> reserved_names{
    "a",       "b",       "activation", "math",           "out",     "out_dtype", "tuner", "gated", "offsets",
    "scale_a", "scale_b", "zero_b",     "tensor_scale_b", "block_a", "block_b"};

constexpr std::array<std::string_view, 4> subscript_texts{"[m]", "[n]", "[e,n]", "[m,n]"};

/// What `add_c`, `bias` and `activation` stand for.
std::string shorthand_text(const Gemm& gemm) {
  // A local is a rounded value, so the scaled sum is not fused with what is added to it.
  const auto scaled = [&](std::string_view local, std::string_view sum, std::string_view part) {
    return fmt::format("{0}0 = alpha*{1}; {0} = {0}0{2}{3}; ", local, sum,
                       gemm.add_c ? fmt::format(" + beta*c{}[m,n]", part) : "",
                       gemm.bias ? fmt::format(" + bias{}[{}n]", part, gemm.experts > 0 ? "e," : "") : "");
  };
  if (gemm.gated != Gated::none) {
    return fmt::format("{}{}d.out = {}(g)*u", scaled("g", "gate", ".gate"), scaled("u", "up", ".up"),
                       gemm.activation == Activation::swiglu ? "silu" : "gelu");
  }
  return fmt::format("{}d.out = {}(x)", scaled("x", "acc", ""),
                     gemm.activation == Activation::none ? "" : label(gemm.activation));
}

class EpilogueReader {
 public:
  EpilogueReader(const Gemm& gemm, std::string_view text)
      : gemm_(gemm),
        text_{text, "an", "epilogue", "d.out", "acc"},
        epilogue_{.type = real_for(gemm.type)},
        graph_(epilogue_.type),
        parser_(
            text_, graph_, [this](const Token& name) { return read(name.text); },
            [this](const Token& name) { return call(name); }),
        functions_(text_, graph_, parser_) {
    for (const std::string_view name : activation_names) parser_.add_function_name(name);
    epilogue_.arrays.push_back({.name = "d", .type = *gemm.out_type, .is_output = true});
  }

  Epilogue read_all() {
    while (const Token* name = parser_.next_assignment()) {
      if (parser_.peek().is("(")) {
        functions_.define(*name);
      } else {
        assign(name->text);
      }
    }
    functions_.require_all_used();
    keep_needed_code();
    require_complete();
    epilogue_.canonical = std::move(parser_.canonical);
    return std::move(epilogue_);
  }

 private:
  enum class Role { param, local, input, output };

  struct Entry {
    Role role;
    int index;  ///< Of a param or an input, its position. Of the others, the node that a read gives.
    bool is_used = false;
  };

  static const char* noun_of(Role role) {
    return std::array{"a param", "a local", "an input", "an output"}[static_cast<int>(role)];
  }

  [[nodiscard]] bool is_gated() const { return gemm_.gated != Gated::none; }
  [[nodiscard]] bool names_sums(std::string_view name) const {
    return name == "acc" || (is_gated() && (name == "gate" || name == "up"));
  }

  void add_name(std::string_view name, Role role, int index) {
    if (std::ranges::count(reserved_names, name) > 0 || names_sums(name))
      text_.fail(name, fmt::format("'{}' is reserved; choose another name", name));
    if (name == "d" && role != Role::output) text_.fail(name, "'d' is the result; assign it as in d.out = ...");
    const auto [entry, is_new] = names_.emplace(name, Entry{role, index});
    if (is_new) return;
    text_.fail(name, entry->second.role == role
                         ? fmt::format("'{}' is assigned twice; give each value its own name", name)
                         : fmt::format("'{}' is {} already, and cannot be {} too; give each its own name, and assign "
                                       "a local above its first use",
                                       name, noun_of(entry->second.role), noun_of(role)));
  }

  int add_array(std::string_view name, EpilogueArray array) {
    if (std::ssize(epilogue_.arrays) == max_epilogue_arrays) {
      text_.fail(name, fmt::format("'{}' passes the limit of {} arrays, D among them; combine some before the call",
                                   name, max_epilogue_arrays));
    }
    array.name = name;
    array.type = value_named(name, gemm_.fields).value_or(OperandOptions{}).type.value_or(*gemm_.out_type);
    epilogue_.arrays.push_back(std::move(array));
    return static_cast<int>(epilogue_.arrays.size()) - 1;
  }

  /// The word after a '.', or nothing if there is no '.'.
  std::string_view take_member() {
    if (!parser_.accept(".", ".")) return {};
    const std::string_view word = parser_.peek().text;
    if (word != "out" && word != "gate" && word != "up")
      parser_.fail_expecting("out, gate or up", "an output is written name.out");
    parser_.canonical += word;
    return parser_.take().text;
  }

  std::optional<Subscript> take_subscript() {
    if (!parser_.peek().is("[")) return std::nullopt;
    const std::string_view place = parser_.peek().text;
    std::string written;
    while (!written.ends_with(']')) written += parser_.take().text;  // Brackets are balanced.
    const auto* found = std::ranges::find(subscript_texts, written);
    if (found == subscript_texts.end())
      text_.fail(place, "an epilogue sees only its own element; write [m], [n] or [m,n], or with experts [e,n]");
    const auto subscript = static_cast<Subscript>(found - subscript_texts.begin());
    if (subscript == Subscript::e_n && gemm_.experts == 0)
      text_.fail(place, "[e,n] has a row for each expert, but there are none; write [n], or set experts");
    parser_.canonical += written;
    return subscript;
  }

  void assign(std::string_view name) {
    const std::string_view member = take_member();
    if ((!member.empty() && member != "out") || parser_.peek().is("["))
      text_.fail(name, fmt::format("an output has D's shape; write {}.out = ...", name));
    parser_.take_equals();
    const int value = parser_.right_side();
    if (member.empty()) return add_name(name, Role::local, value);
    const int array = name == "d" ? 0 : add_array(name, {.is_output = true});
    add_name(name, Role::output, graph_.add({.op = Op::write, .operands = {value}, .index = array}));
  }

  std::optional<int> call(const Token& name) {
    if (const auto result = functions_.call(name)) return result;
    if (std::ranges::count(activation_names, name.text) == 0) return std::nullopt;
    return activation_of(graph_, name.text, parser_.arguments(name, 1).front());
  }

  int read(std::string_view name) {
    if (const auto argument = functions_.argument({Token::Kind::name, name})) return *argument;
    const std::string_view member = take_member();
    const std::optional<Subscript> subscript = take_subscript();
    const Role role = member == "out" ? Role::output : subscript || !member.empty() ? Role::input : Role::param;
    const auto known = names_.find(name);
    const bool is_local = known != names_.end() && known->second.role == Role::local;
    if (!functions_.being_defined().empty() && (role != Role::param || is_local || names_sums(name))) {
      text_.fail(name, fmt::format("the function '{}' sees only its arguments and the params; pass '{}' as an argument",
                                   functions_.being_defined(), name));
    }
    if (names_sums(name)) return read_sums(name, role);
    if (role == Role::input) return read_input(name, member, subscript);
    if (known == names_.end() && role == Role::param) return read_new_param(name);
    if (known == names_.end())
      text_.fail(name, fmt::format("{0}.out is read before it is assigned; assign it on a line above", name));

    Entry& entry = known->second;
    if (subscript || (entry.role != role && !(is_local && role == Role::param))) fail_misread(name, entry);
    entry.is_used = true;
    return entry.role == Role::param ? graph_.add({.op = Op::param, .index = entry.index}) : entry.index;
  }

  [[noreturn]] void fail_misread(std::string_view name, const Entry& entry) const {
    std::string right_way(name);
    if (entry.role == Role::output) right_way += ".out";
    if (entry.role == Role::input) {
      const EpilogueArray& array = epilogue_.arrays[entry.index];
      right_way +=
          fmt::format("{}{}", array.has_parts ? ".gate" : "", subscript_texts[static_cast<int>(array.subscript)]);
    }
    text_.fail(name, fmt::format("'{}' is {}; read it as {}, or give each value its own name", name,
                                 noun_of(entry.role), right_way));
  }

  int read_sums(std::string_view name, Role role) {
    if (role != Role::param) text_.fail(name, fmt::format("'{}' is the product's own element; write it bare", name));
    if (is_gated() && name == "acc") text_.fail(name, "a gated product has two sums; read gate and up");
    const Part part = name == "acc" ? Part::whole : name == "gate" ? Part::gate : Part::up;
    return graph_.add({.op = Op::read, .index = Epilogue::sums, .member = static_cast<int>(part)});
  }

  int read_new_param(std::string_view name) {
    const auto index = static_cast<int>(epilogue_.params.size());
    if (index == max_epilogue_params) {
      text_.fail(name, fmt::format("'{}' passes the limit of {} params; write some as numbers", name, index));
    }
    if (name == "bias" || name == "c")
      text_.fail(name, fmt::format("'{0}' is an array; write {0}{1}", name, name == "c" ? "[m,n]" : "[n]"));
    add_name(name, Role::param, index);
    const std::optional<double> stated = value_named(name, gemm_.params);
    epilogue_.params.push_back({.name = std::string(name),
                                .fallback = stated.value_or(1),
                                .is_required = !stated && name != "alpha" && name != "beta"});
    return graph_.add({.op = Op::param, .index = index});
  }

  int read_input(std::string_view name, std::string_view member, std::optional<Subscript> subscript) {
    const bool has_parts = !member.empty();
    if (has_parts && !is_gated())
      text_.fail(member, fmt::format("only a gated product has parts; write {}[n], or set gated", name));
    if (!subscript || (has_parts && subscript == Subscript::m))
      text_.fail(name, fmt::format("a part is some of an array's columns; write {}.{}[n]", name, member));
    if (!names_.contains(name))
      add_name(name, Role::input, add_array(name, {.subscript = *subscript, .has_parts = has_parts}));
    const Entry& entry = names_.find(name)->second;
    if (entry.role != Role::input) fail_misread(name, entry);
    const EpilogueArray& array = epilogue_.arrays[entry.index];
    if (array.subscript != subscript || array.has_parts != has_parts) fail_misread(name, entry);
    const Part part = !has_parts ? Part::whole : member == "gate" ? Part::gate : Part::up;
    return graph_.add({.op = Op::read, .index = entry.index, .member = static_cast<int>(part)});
  }

  /// The graph also holds functions' bodies, and what was folded away.
  void keep_needed_code() {
    const std::vector<expression::Node>& nodes = graph_.nodes();
    std::vector<bool> is_needed(nodes.size());
    for (std::size_t at = nodes.size(); at-- > 0;) {
      if (nodes[at].op == Op::write) is_needed[at] = true;
      for (const int operand : nodes[at].inputs()) is_needed[operand] = is_needed[operand] || is_needed[at];
    }
    std::vector<int> positions(nodes.size());
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      if (!is_needed[at]) continue;
      positions[at] = static_cast<int>(epilogue_.code.size());
      expression::Node& node = epilogue_.code.emplace_back(nodes[at]);
      for (int& operand : node.operands) operand = positions[operand];
    }
  }

  void require_complete() const {
    if (!names_.contains("d")) throw bad_input("the epilogue never writes D; add a line such as d.out = acc");
    for (const auto& [name, entry] : names_) {
      if (entry.role == Role::local && !entry.is_used)
        text_.fail(name, fmt::format("the local '{0}' is never used; use it, remove it, or write {0}.out", name));
    }
    const auto reads_sums = [](const auto& node) { return node.op == Op::read && node.index == Epilogue::sums; };
    if (std::ranges::none_of(epilogue_.code, reads_sums)) {
      throw bad_input(is_gated() ? "the epilogue never reads the product; use gate and up"
                                 : "the epilogue never reads the product; use acc, or set gated to use gate and up");
    }
    const auto operations = std::ranges::count_if(epilogue_.code, expression::is_arithmetic, &expression::Node::op);
    if (operations > max_epilogue_operations) {
      throw bad_input(
          fmt::format("the epilogue has {} operations, and the limit is {}; move some to a kernel of their "
                      "own",
                      operations, max_epilogue_operations));
    }
  }

  const Gemm& gemm_;
  expression::Text text_;
  Epilogue epilogue_;
  expression::Graph graph_;
  expression::Parser parser_;
  expression::Functions functions_;
  std::map<std::string_view, Entry> names_;  ///< Each is a view of the text, where it first stands.
};

/// Multiplies the sums by the scales that are the same for all of k.
Epilogue with_scales(Epilogue epilogue, const Gemm& gemm) {
  const auto first_scale = static_cast<int>(epilogue.arrays.size());
  for (const char input : {'a', 'b'}) {
    const std::optional<Scales> scales = scales_of(gemm, input);
    if (!scales || scales->in_main_loop()) continue;
    const Subscript subscript = scales->across == 0 ? Subscript::none : input == 'a' ? Subscript::m : Subscript::n;
    epilogue.arrays.push_back({.name = scales->operand.name,
                               .subscript = subscript,
                               .type = scales->operand.type,
                               .has_parts = subscript == Subscript::n && gemm.gated != Gated::none,
                               .is_scale = true});
  }
  if (gemm.b_type == Type::e2m1 && gemm.scale_type == Type::e4m3)
    epilogue.arrays.push_back({.name = "tensor_scale_b", .subscript = Subscript::none, .is_scale = true});
  if (std::ssize(epilogue.arrays) == first_scale) return epilogue;

  expression::Graph graph(epilogue.type);
  std::vector<int> positions(epilogue.code.size());
  for (std::size_t at = 0; at < positions.size(); ++at) {
    expression::Node node = epilogue.code[at];
    for (int which = 0; which < operand_count(node.op); ++which) node.operands[which] = positions[node.operands[which]];
    positions[at] = graph.add(node);
    if (node.op != Op::read || node.index != Epilogue::sums) continue;
    for (int index = first_scale; index < std::ssize(epilogue.arrays); ++index) {
      const int scale =
          graph.add({.op = Op::read, .index = index, .member = epilogue.arrays[index].has_parts ? node.member : 0});
      positions[at] = graph.apply(Op::multiply, positions[at], scale);
    }
  }
  epilogue.code = graph.nodes();
  return epilogue;
}

}  // namespace

std::string describe(const Epilogue& epilogue) {
  std::string text = "epilogue: " + epilogue.canonical + "\n";
  const auto add_line = [&](const char* heading, const std::vector<std::string>& items) {
    if (!items.empty()) text += fmt::format("{}: {}\n", heading, fmt::join(items, ", "));
  };
  std::vector<std::string> inputs, outputs, params(epilogue.params.size());
  for (const EpilogueArray& array : epilogue.arrays) {
    if (array.is_scale) continue;
    (array.is_output ? outputs : inputs)
        .push_back(fmt::format("{}{} ({})", array.name, subscript_texts[static_cast<int>(array.subscript)],
                               label(array.type)));
  }
  std::ranges::transform(epilogue.params, params.begin(), &Scalar::name);
  add_line("inputs", inputs);
  add_line("outputs", outputs);
  add_line("params", params);
  return text;
}

Epilogue epilogue_of(const Gemm& gemm) {
  if (gemm.epilogue && gemm.epilogue->size() > max_epilogue_bytes) {
    throw bad_input(fmt::format("the epilogue has {} bytes, and the limit is {}; shorten it", gemm.epilogue->size(),
                                max_epilogue_bytes));
  }
  if (gemm.epilogue) return with_scales(EpilogueReader(gemm, *gemm.epilogue).read_all(), gemm);
  Epilogue epilogue = EpilogueReader(gemm, shorthand_text(gemm)).read_all();
  if (gemm.add_c)
    epilogue.arrays[position_of("c", epilogue.arrays)].unread_if_zero = position_of("beta", epilogue.params);
  return with_scales(std::move(epilogue), gemm);
}

}  // namespace tiletune::gemm
