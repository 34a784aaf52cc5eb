#include "problems/stencil/language/parse.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "expression/functions.hpp"
#include "problems/stencil/language/kept_locals.hpp"
#include "problems/stencil/language/names.hpp"
#include "problems/stencil/language/references.hpp"

namespace tiletune::stencil {
namespace {

using expression::Token;

/// Gives the parser a node for each of the stencil's own constructs.
class UpdateReader {
 public:
  UpdateReader(std::string_view update, const Setting& setting)
      : update_(update_text(update)),
        setting_(setting),
        program_{.type = setting.type, .rank = std::min(setting.stencil_rank(), axes), .params = setting.params},
        names_(update_, setting, program_),
        graph_(setting.type),
        parser_(
            update_, graph_, [this](const Token& name) { return read(name); },
            [this](const Token& name) { return call(name); }),
        functions_(update_, graph_, parser_) {
    for (const char* name : {"index", "extent", "step", "series", "inject"}) parser_.add_function_name(name);
  }

  Program program() && {
    while (const Token* name = parser_.next_assignment()) {
      if (parser_.peek().is("(")) {
        functions_.define(*name);
        continue;
      }
      const Reference target = take_reference(name->text, update_, parser_, setting_);
      parser_.take_equals();
      prepare(target);
      assign(target, parser_.right_side());
    }
    program_.text = std::move(parser_.canonical);
    program_.shifts_locals = !shifts_.empty();
    require_complete();
    make_stages();
    program_.with_kept_locals = with_kept_locals(program_, graph_.nodes(), shifts_, setting_.sides);
    return std::move(program_);
  }

 private:
  using Entry = Names::Entry;
  using Kind = Names::Kind;
  using Member = Reference::Member;

  [[noreturn]] void fail(std::string_view place, const std::string& message) const { update_.fail(place, message); }

  void require_outside_function(std::string_view name) const {
    if (functions_.being_defined().empty()) return;
    fail(name, fmt::format("the function '{}' sees only its arguments and the params; pass '{}' as an argument",
                           functions_.being_defined(), name));
  }

  int read(const Token& name) {
    if (const auto argument = functions_.argument(name)) return *argument;
    if (!std::ranges::binary_search(setting_.params, name.text)) require_outside_function(name.text);
    return read(take_reference(name.text, update_, parser_, setting_));
  }

  int read(const Reference& reference) {
    const std::string_view name = reference.name;
    Entry* known = names_.find(name);
    if (reference.is_reduction() || (known != nullptr && known->kind == Kind::reduction)) {
      fail(name,
           "a reduction is known only after the call; assign it as in total.sum = ..., and give its result to "
           "the next call as a device param");
    }
    if (reference.member == Member::sample || (known != nullptr && known->kind == Kind::receivers))
      fail(name, "samples are only written; assign them as in rec.sample = ..., and read the value that they take");
    Entry& entry = known != nullptr ? *known : names_.of_kind(Kind::field, name);
    entry.used = true;
    if (entry.kind == Kind::field) return read_field(reference, entry);
    if (entry.kind == Kind::local) return read_local(reference, entry.index);
    if (entry.kind != Kind::param) {
      fail(name, fmt::format("'{0}' is {1}; write {2}({0})", name, noun_of(entry.kind),
                             entry.kind == Kind::series ? "series" : "inject"));
    }
    if (reference.member != Member::none || reference.offset)
      fail(name, fmt::format("'{}' is a param, with one value for all cells and steps; write it bare", name));
    return graph_.add({.op = Op::param, .index = entry.index});
  }

  int read_local(const Reference& reference, int value) {
    if (reference.member != Member::none) {
      fail(reference.name,
           fmt::format("'{0}' is a local, known only in this step; read {0}, or make it a field by assigning "
                       "{0}.next",
                       reference.name));
    }
    const Offset offset = reference.offset.value_or(Offset{});
    return offset == Offset{} ? value : shifted(reference.name, value, offset);
  }

  int read_field(const Reference& reference, Entry& field) {
    const std::string_view name = reference.name;
    const Offset offset = reference.offset.value_or(Offset{});
    Moment moment = Moment::now;
    if (reference.member == Member::prev) {
      if (offset != Offset{}) {
        fail(name,
             fmt::format("{0}.prev is known only at the centre; keep the step before in a field of its own, as in "
                         "old.next = {0}",
                         name));
      }
      if (field.prev.empty()) field.prev = name;
      moment = Moment::prev;
    }
    if (reference.member == Member::next) {
      if (!field.written) {
        fail(name, fmt::format("{0}.next is read before it is assigned; assign it on a line above, or read {0}", name));
      }
      moment = Moment::next;
    }
    return add_leaf(name, read_node(field.index, moment, offset));
  }

  /// The expression of the local `name`, for the cell at `offset`.
  int shifted(std::string_view name, int value, const Offset& offset) {
    const int result = parser_.copy(name, value, [&](Node leaf) {
      if (is_read(leaf, Moment::prev)) {
        fail(name, fmt::format("'{0}' holds {1}.prev, which is known only at the centre; read '{0}' bare, or keep the "
                               "step before in a field of its own, as in old.next = {1}",
                               name, program_.fields[leaf.index].name));
      }
      for (int axis = 0; axis < axes; ++axis) {
        if (leaf.op == Op::read || leaf.op == Op::inject || (leaf.op == Op::coordinate && leaf.index == axis))
          leaf.subscript[axis] += offset[axis];
      }
      return add_leaf(name, leaf);
    });
    if (result > value && is_arithmetic(graph_.nodes()[value].op)) shifts_.try_emplace(result, Shift{value, offset});
    return result;
  }

  std::optional<int> call(const Token& name) {
    if (const auto result = functions_.call(name)) return result;
    if (name.text == "step") return step_number(name);
    if (name.text == "index" || name.text == "extent") return along_axis(name);
    if (name.text == "series") return graph_.add({.op = Op::series, .index = take_array(name, Kind::series)});
    if (name.text == "inject") return graph_.add({.op = Op::inject, .index = take_array(name, Kind::sources)});
    return std::nullopt;
  }

  int step_number(const Token& name) {
    require_outside_function(name.text);
    if (!parser_.accept(")", ")"))
      parser_.fail_expecting("')'", "step() counts the steps done; write a step function as x > 0");
    require_exact(name.text, setting_.steps - 1);
    program_.reads_step = true;
    return graph_.add({.op = Op::param, .index = static_cast<int>(setting_.params.size())});
  }

  int along_axis(const Token& name) {
    require_outside_function(name.text);
    const int rank = setting_.stencil_rank();
    const std::string remedy = fmt::format("write {}(0) for the first axis, counting up to {}", name.text, rank - 1);
    const double number = parser_.peek().value;
    if (parser_.peek().kind != Token::Kind::number || number != std::floor(number) || number >= rank)
      parser_.fail_expecting("an axis of the shape", remedy);
    const int own = static_cast<int>(parser_.take().value);
    parser_.canonical += fmt::to_string(own);
    if (!parser_.accept(")", ")")) parser_.fail_expecting("')'", remedy);
    const auto axis = std::ranges::find(setting_.stencil_axis, own) - setting_.stencil_axis.begin();
    return add_leaf(name.text,
                    {.op = name.text == "index" ? Op::coordinate : Op::extent, .index = static_cast<int>(axis)});
  }

  /// Takes the rest of `series(w)` or `inject(src)`, and gives the index of what it names.
  int take_array(const Token& function, Kind kind) {
    require_outside_function(function.text);
    const char* remedy = kind == Kind::series
                             ? "write series(w), and give the call an array w with a value for each step"
                             : "write inject(src), and give the call the points src";
    if (parser_.peek().kind != Token::Kind::name) parser_.fail_expecting("a name", remedy);
    const std::string_view name = parser_.take().text;
    parser_.canonical += name;
    if (!parser_.accept(")", ")")) parser_.fail_expecting("')'", remedy);
    return names_.of_kind(kind, name).index;
  }

  /// Adds a node without operands, which the update asks for at `place`, if the grid can give its value.
  int add_leaf(std::string_view place, const Node& leaf) {
    for (int axis = 0; axis < axes; ++axis) {
      const int distance = std::abs(leaf.subscript[axis]);
      if (distance > max_reach) {
        fail(place, fmt::format("'{0}' reaches {1} cells here, and the limit for a chain of locals is {2}; make it a "
                                "stage, by assigning {0}.next and reading that",
                                place, distance, max_reach));
      }
      if (distance > 0 && leaf.op == Op::read) check_read_along(axis, place, leaf);
    }
    if (has_axis(leaf))
      require_exact(place, leaf.op == Op::extent ? setting_.shape[leaf.index] : last_coordinate(leaf));
    return graph_.add(leaf);
  }

  void check_read_along(int axis, std::string_view place, const Node& read) const {
    const NamedField& field = program_.fields[read.index];
    const Sides& sides = field.sides[axis];
    const Boundary rule = sides.toward(read.subscript[axis]).rule;
    if (is_read(read, Moment::next) && rule == Boundary::halo && setting_.ghosts == 0) {
      fail(place,
           fmt::format("{}.next is read across a halo boundary, where no new values exist; keep deeper ghost cells "
                       "and set 'ghosts', or make this line a second stencil",
                       field.name));
    }
    const int distance = std::abs(read.subscript[axis]);
    if (reflects(rule) && (is_odd(rule) || !sides.both(rule)) && distance >= setting_.shape[axis]) {
      fail(place, fmt::format(
                      "this reads {0} cells across the {1} side of axis {2}, which has only {3}; give it more than {0}",
                      distance, tiletune::label(rule), setting_.stencil_axis[axis], setting_.shape[axis]));
    }
  }

  [[nodiscard]] std::int64_t last_coordinate(const Node& coordinate) const {
    const int axis = coordinate.index;
    if (axis == batch_axis || setting_.sides[axis].periodic()) return setting_.shape[axis] - 1;
    const int ghosts = setting_.sides[axis].high.rule == Boundary::halo ? setting_.ghosts : 0;
    return setting_.shape[axis] - 1 + ghosts + distance_of(coordinate);
  }

  /// No grid or call is long enough to trouble f64.
  void require_exact(std::string_view place, std::int64_t most) const {
    if (most <= last_exact_count(setting_.type)) return;
    fail(place,
         fmt::format("'{}' counts to {} here, but f32 holds whole numbers only up to 2^24; use f64", place, most));
  }

  static Kind kind_of(const Reference& target) {
    if (target.is_reduction()) return Kind::reduction;
    return target.member == Member::sample ? Kind::receivers
           : target.member == Member::next ? Kind::field
                                           : Kind::local;
  }

  /// Checks the left side of an assignment, before its right side is read.
  void prepare(const Reference& target) {
    const std::string_view name = target.name;
    const Kind kind = kind_of(target);
    if (target.offset && (kind == Kind::reduction || kind == Kind::receivers))
      fail(name, fmt::format("{} has no offset; put it on what is read, after the '='", noun_of(kind)));
    if (target.member == Member::prev || target.offset) {
      fail(name, fmt::format("only the new value at the centre can be assigned; write {}.next = ...", name));
    }
    if (const Entry* known = names_.find(name)) {
      if (known->kind == Kind::param) fail(name, fmt::format("'{}' is a param; assign to another name", name));
      if (known->kind == Kind::local || known->written) {
        fail(name, fmt::format("'{}' is assigned twice; give each value its own name", name));
      }
    }
    if (kind == Kind::local) return;
    const int index = names_.of_kind(kind, name).index;
    if (kind == Kind::field && !program_.fields[index].has_all_axes()) {
      fail(name, fmt::format("'{}' is stored along only some axes, so it can only be read; leave out its 'axes', or "
                             "assign to another field",
                             name));
    }
  }

  void assign(const Reference& target, int value) {
    const Kind kind = kind_of(target);
    if (kind == Kind::local) return names_.add_local(target.name, value);
    Entry& entry = names_.of_kind(kind, target.name);
    entry.written = true;
    if (kind == Kind::reduction) {
      program_.reductions[entry.index].reduce = target.member == Member::sum   ? Reduce::sum
                                                : target.member == Member::min ? Reduce::min
                                                                               : Reduce::max;
    }
    const Op op = kind == Kind::field ? Op::write : kind == Kind::receivers ? Op::sample : Op::reduce;
    graph_.add({.op = op, .operands = {value}, .index = entry.index});
  }

  void require_complete() const {
    if (std::ranges::none_of(graph_.nodes(), expression::is_sink, &Node::op))
      fail(update_.written,
           "the update writes no field; assign one, as in u.next = ..., or reduce, as in total.sum = ...");
    functions_.require_all_used();
    names_.require_complete();
    if (program_.fields.empty())
      fail(update_.written, "the update names no field; read or assign one, as in total.sum = u");
  }

  void make_stages() {
    if (const auto field = assign_stages(graph_.nodes(), program_)) {
      const std::string& name = program_.fields[*field].name;
      fail(names_.find(name)->prev,
           fmt::format("{0}.prev shares a buffer with {0}.next, and is gone when a later stage needs it; save it with "
                       "old.next = {0}.prev, and read old.next in that stage",
                       name));
    }
    lay_out_stages(graph_.nodes(), program_);
    for (const Stage& stage : program_.stages) {
      int injections = 0;
      for (const Node& node : stage.code) {
        if (node.op != Op::inject || ++injections <= max_injections) continue;
        fail(names_.find(program_.points[node.index].name)->place,
             fmt::format("locals at offsets make one stage inject at more than the limit of {} cells; assign the local "
                         "that injects to a field, as in k.next = ..., and read that",
                         max_injections));
      }
    }
  }

  expression::Text update_;
  const Setting& setting_;
  Program program_;
  Names names_;
  expression::Graph graph_;
  expression::Parser parser_;
  expression::Functions functions_;
  std::map<int, Shift> shifts_;
};

}  // namespace

Program parse(std::string_view update, const Setting& setting) {
  if (setting.params.size() > max_params) {
    throw bad_input(fmt::format("there are {} params, and the limit is {}; write those that never change as numbers",
                                setting.params.size(), max_params));
  }
  return UpdateReader(update, setting).program();
}

}  // namespace tiletune::stencil
