#include "problems/stencil/language/emit.hpp"

#include <fmt/format.h>

#include <cmath>

#include "problems/stencil/language/remainders.hpp"

namespace tiletune::stencil {
namespace {

std::string access_text(const Node& node) {
  const auto call = [&](std::string_view member, const std::string& more = "") {
    const std::string operand = is_sink(node.op) ? fmt::format("v{}", node.operands[0]) : "";
    return fmt::format("cell.template {}<{}{}>({})", member, node.index, more, operand);
  };
  const std::string offset = fmt::format(", {}", fmt::join(node.subscript, ", "));
  switch (node.op) {
    case Op::param: return call("param");
    case Op::series: return call("series");
    case Op::extent: return call("extent");
    case Op::coordinate:
      if (node.index == batch_axis) return "Real(cell.batch_coordinate())";
      return "Real(" + call("coordinate", fmt::format(", {}", distance_of(node))) + ")";
    case Op::inject: return call("inject", offset);
    case Op::write: return call("write");
    case Op::sample: return call("sample");
    case Op::reduce: return call("reduce");
    default: return call("read", fmt::format(", Moment::{}{}", label(moment_of(node)), offset));
  }
}

/// By a power of two, the compiler multiplies instead.
bool is_true_division(const Node& node, const std::vector<Node>& code) {
  if (node.op != Op::divide) return false;
  const Node& divisor = code[node.operands[1]];
  int exponent = 0;
  return divisor.op != Op::constant || std::abs(std::frexp(divisor.value, &exponent)) != 0.5;
}

std::string statements_of(const Stage& stage, const Grid& grid) {
  const Remainders remainders = remainders_in(stage, grid);
  std::vector<Node> code = stage.code;
  for (const auto& [at, text] : remainders.texts) code[at] = {.op = Op::argument, .index = at};
  for (Node& node : code) {
    if (is_true_division(node, stage.code)) node = {.op = Op::argument, .operands = node.operands, .index = -1};
  }
  return expression::cuda_statements(code, grid.program.type, [&](const Node& node) {
    if (node.op != Op::argument) return access_text(node);
    return node.index < 0 ? fmt::format("divide(v{}, v{})", node.operands[0], node.operands[1])
                          : "Real(" + remainders.texts.at(node.index) + ")";
  });
}

std::string side_initializer(const Side& side) {
  return fmt::format("{{Boundary::{}, {}}}", tiletune::label(side.rule),
                     expression::exact_literal(side.value, Type::f64));
}

std::string field_rows(const Program& program) {
  std::string rows;
  for (const NamedField& field : program.fields) {
    rows += fmt::format(
        "      {{.role = Role::{}, .stage = {}, .keeps_previous = {}, .read = {}, .needs = {}, .type = Type::{}, "
        ".along = {{{}}}, .sides = {}}},  // {}\n",
        label(field.role), field.stage, field.keeps_previous, initializer(field.read), initializer(field.needs),
        tiletune::label(field.type), fmt::join(field.along, ", "), initializer(field.sides), field.name);
  }
  return rows;
}

std::string emit_tables(const Grid& grid) {
  const Program& program = grid.program;
  std::string reads, reaches, points, reductions;
  int read_count = 0;
  for (const Stage& stage : program.stages) {
    reaches += fmt::format("      {},\n", initializer(stage.reach));
    for (const Read& read : stage.reads) {
      reads += fmt::format("      {{.stage = {}, .field = {}, .moment = Moment::{}, .offset = {{{}}}}},\n", read.stage,
                           read.field, label(read.moment), fmt::join(read.offset.along, ", "));
      ++read_count;
    }
  }
  for (const NamedPoints& set : program.points) {
    points += fmt::format("      {{.is_source = {}, .stage = {}, .needs = {}}},  // {}\n", set.is_source, set.stage,
                          initializer(set.needs), set.name);
  }
  for (const NamedReduction& each : program.reductions) {
    reductions += fmt::format("      {{.reduce = Reduce({}), .stage = {}, .needs = {}}},  // {}\n",
                              static_cast<int>(each.reduce), each.stage, initializer(each.needs), each.name);
  }
  return fmt::format(
      "  using Real = {};\n  using Whole = {};\n  static constexpr Type type = Type::{};\n"
      "  static constexpr int rank = {}, field_count = {}, param_count = {}, stage_count = {}, read_count = {};\n"
      "  static constexpr int series_count = {}, set_count = {}, reduction_count = {};\n"
      "  static constexpr Sides sides[axes] = {};\n"
      "  static constexpr Real boundary_value = {};\n"
      "  static constexpr FieldFacts fields[field_count] = {{\n{}  }};\n"
      "  static constexpr Read reads[read_count + 1] = {{\n{}  }};\n"
      "  static constexpr PointsFacts points[set_count + 1] = {{\n{}  }};\n"
      "  static constexpr ReductionFacts reductions[reduction_count + 1] = {{\n{}  }};\n"
      "  static constexpr Reach reach[stage_count] = {{\n{}  }};\n",
      facts_of(program.type).cuda_name, program.type == Type::f32 ? "int" : "long", tiletune::label(program.type),
      program.rank, program.fields.size(), program.params.size(), program.stages.size(), read_count,
      program.series.size(), program.points.size(), program.reductions.size(), initializer(grid.sides),
      expression::exact_literal(grid.boundary_value, program.type), field_rows(program), reads, points, reductions,
      reaches);
}

}  // namespace

std::string initializer(std::span<const Sides, axes> sides) {
  std::string text;
  for (const auto& [low, high] : sides)
    text += fmt::format("{{{}, {}}}, ", side_initializer(low), side_initializer(high));
  return "{" + text + "}";
}

std::string initializer(const Reach& reach) {
  return fmt::format("{{.before = {{{}}}, .after = {{{}}}}}", fmt::join(reach.before, ", "),
                     fmt::join(reach.after, ", "));
}

int count_divisions(const Program& program) {
  int count = 0;
  for (const Stage& stage : program.stages) {
    for (const Node& node : stage.code) count += is_true_division(node, stage.code) ? 1 : 0;
  }
  return count;
}

std::string emit(const Grid& grid) {
  std::string stages;
  for (std::size_t number = 0; number < grid.program.stages.size(); ++number) {
    stages += fmt::format("    if constexpr (stage == {}) {{\n{}    }}\n", number,
                          statements_of(grid.program.stages[number], grid));
  }
  return fmt::format(
      "#include \"problems/stencil/language/facts.hpp\"\n"
      "namespace tiletune::stencil {{\nstruct Update {{\n{}\n"
      "  template <int stage, class Cell, class Divide = PlainDivision>\n"
      "  static __forceinline__ void apply(Cell& cell, [[maybe_unused]] Divide&& divide = {{}}) {{\n{}  }}\n}};\n}}\n",
      emit_tables(grid), stages);
}

}  // namespace tiletune::stencil
