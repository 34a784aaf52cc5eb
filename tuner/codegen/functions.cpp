#include "tuner/codegen/functions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/error.hpp"
#include "support/names.hpp"
#include "tuner/codegen/cpp_text.hpp"
#include "tuner/runtime/sizes.hpp"

namespace tiletune::codegen {
namespace {

using Group = std::vector<const workload::NamedSpec*>;
/// For each member of a problem that can tell it from another, its value as a C++ expression.
using Members = std::map<std::string, std::string>;

std::string expression(std::int64_t value) { return std::to_string(value); }
std::string expression(int value) { return std::to_string(value); }
std::string expression(bool value) { return value ? "true" : "false"; }
std::string expression(Extent extent) { return fmt::format("tiletune::Extent({}, {})", extent.min, extent.max); }
std::string expression(Type value) { return fmt::format("tiletune::Type::{}", label(value)); }
std::string expression(Layout value) { return fmt::format("tiletune::Layout::{}", label(value)); }
std::string expression(Math value) { return fmt::format("tiletune::Math::{}", label(value)); }
std::string expression(Activation value) { return fmt::format("tiletune::Activation::{}", label(value)); }
std::string expression(Boundary value) { return fmt::format("tiletune::Boundary::{}", label(value)); }

template <class T>
std::string expression(const std::optional<T>& value) {
  return value ? expression(*value) : "std::nullopt";
}

template <class T>
std::string expression(const std::vector<T>& values) {
  std::string text = std::is_enum_v<T> ? "std::vector<tiletune::Boundary>{" : "std::vector<std::int64_t>{";
  for (const T& value : values) text += (&value == values.data() ? "" : ", ") + expression(value);
  return text + "}";
}

Members members_of(const Gemm& g) {
  return {{"m", expression(g.m)},
          {"n", expression(g.n)},
          {"k", expression(g.k)},
          {"type", expression(g.type)},
          {"layout", expression(g.layout)},
          {"out_type", expression(g.out_type)},
          {"math", expression(g.math)},
          {"batch", expression(g.batch)},
          {"lda", expression(g.lda)},
          {"ldb", expression(g.ldb)},
          {"ldc", expression(g.ldc)},
          {"ldd", expression(g.ldd)},
          {"stride_a", expression(g.stride_a)},
          {"stride_b", expression(g.stride_b)},
          {"stride_c", expression(g.stride_c)},
          {"stride_d", expression(g.stride_d)},
          {"alignment", expression(g.alignment)},
          {"add_c", expression(g.add_c)},
          {"bias", expression(g.bias)},
          {"activation", expression(g.activation)}};
}

Members members_of(const Stencil& s) {
  return {{"shape", expression(s.shape)},
          {"type", expression(s.type)},
          {"steps", expression(s.steps)},
          {"boundary", expression(s.boundary)},
          {"strides", expression(s.strides)},
          {"alignment", expression(s.alignment)},
          {"boundary_value", fmt::format("{}", s.boundary_value)}};
}

Members members_of(const workload::NamedSpec& named) {
  return std::visit([](const auto& spec) { return members_of(spec); }, named.spec);
}

std::set<std::string> varying_members(const Group& group) {
  const Members first = members_of(*group.front());
  std::set<std::string> varying;
  for (const workload::NamedSpec* named : group) {
    for (const auto& [member, value] : members_of(*named)) {
      if (value != first.at(member)) varying.insert(member);
    }
  }
  return varying;
}

std::vector<Part> parts_of(const workload::NamedSpec& named) {
  std::vector<Part> parts;
  parts.reserve(named.problems.size());
  for (const Problem& problem : named.problems) parts.push_back({problem, runtime::sizes_of(named.spec, problem)});
  return parts;
}

/// What a call's `size` would be for this problem, if that alone can stand for the `varying` members.
std::optional<Extent> listed_size(const Spec& spec, const std::set<std::string>& varying) {
  const Gemm* const gemm = std::get_if<Gemm>(&spec);
  if (gemm == nullptr) return std::nullopt;
  const auto only = [&](const std::set<std::string>& members) { return varying == members; };
  if (only({"m"}) && !gemm->n.is_range()) return gemm->m;
  if (only({"n"}) && !gemm->m.is_range()) return gemm->n;
  if (gemm->m.is_range() || gemm->n.is_range()) return std::nullopt;
  if (only({"k"})) return gemm->k;
  if (only({"batch"})) return gemm->batch;
  if (only({"m", "n", "k"}) && gemm->m == gemm->k && gemm->n == gemm->k) return gemm->k;
  return std::nullopt;
}

Case case_by_size(const Group& group, const std::set<std::string>& varying) {
  Case merged;
  for (const workload::NamedSpec* named : group) {
    for (Part& part : parts_of(*named)) {
      if (!part.sizes) part.sizes = listed_size(named->spec, varying);
      merged.parts.push_back(std::move(part));
    }
  }
  std::ranges::sort(merged.parts, {}, [](const Part& part) { return part.sizes->min; });
  const auto overlap = std::ranges::adjacent_find(
      merged.parts, [](const Part& lower, const Part& upper) { return upper.sizes->min <= lower.sizes->max; });
  if (overlap != merged.parts.end()) {
    throw bad_input(fmt::format("two problems serve size {}; rename or drop one", std::next(overlap)->sizes->min));
  }
  return merged;
}

std::vector<Case> cases_by_problem(const Group& group, const std::set<std::string>& varying) {
  std::vector<Case> cases;
  std::set<std::string> conditions;
  for (const workload::NamedSpec* named : group) {
    const Members members = members_of(*named);
    std::string condition;
    for (const std::string& member : varying) {
      condition += fmt::format("{}problem.{} == {}", condition.empty() ? "" : " && ", member, members.at(member));
    }
    if (!conditions.insert(condition).second) throw bad_input("a call could not tell its problems apart; rename one");
    cases.push_back({condition, parts_of(*named)});
  }
  return cases;
}

/// Whether two problems can be cases of one function: a call does not state a stencil's update again.
bool same_operation(const Spec& a, const Spec& b) {
  if (a.index() != b.index()) return false;
  const Stencil* const first = std::get_if<Stencil>(&a);
  const Stencil* const second = std::get_if<Stencil>(&b);
  return first == nullptr ||
         (first->update == second->update && first->weights == second->weights && first->params == second->params);
}

std::vector<Case> cases_of(const Group& group) {
  if (!std::ranges::all_of(group,
                           [&](const auto* named) { return same_operation(named->spec, group.front()->spec); })) {
    throw bad_input("different operations have this name; rename one");
  }
  const std::set<std::string> varying = varying_members(group);
  if (std::ranges::all_of(group, [&](const auto* named) { return listed_size(named->spec, varying).has_value(); })) {
    return {case_by_size(group, varying)};
  }
  return cases_by_problem(group, varying);
}

/// By name, in order of first appearance, without exact repeats.
std::vector<Group> groups_of(std::span<const workload::NamedSpec> specs) {
  std::vector<Group> groups;
  std::map<std::string, std::size_t> positions;
  std::set<std::pair<std::string, std::string>> seen;
  for (const workload::NamedSpec& named : specs) {
    if (!seen.emplace(named.name, to_json_text(named.spec)).second) continue;
    const auto [position, is_new] = positions.emplace(named.name, groups.size());
    if (is_new) groups.emplace_back();
    groups[position->second].push_back(&named);
  }
  return groups;
}

void refuse_collisions(std::span<const Function> functions) {
  std::map<std::string, std::string> owners;
  for (const Function& function : functions) {
    for (const std::string& used : {function.identifier, function.workspace_identifier()}) {
      const auto [owner, is_new] = owners.emplace(used, function.name);
      if (is_new) continue;
      throw bad_input(fmt::format("the names {} and {} both give the C++ identifier {}; rename one",
                                  string_literal(owner->second), string_literal(function.name), used));
    }
  }
}

}  // namespace

std::string Function::workspace_identifier() const {
  return identifier + (identifier.ends_with('_') ? "" : "_") + "workspace_bytes";
}

std::vector<const Problem*> Function::problems() const {
  std::vector<const Problem*> all;
  for (const Case& each : cases) {
    for (const Part& part : each.parts) all.push_back(&part.problem);
  }
  return all;
}

std::vector<Function> functions_of(std::span<const workload::NamedSpec> specs) {
  std::vector<Function> functions;
  for (const Group& group : groups_of(specs)) {
    const std::string& name = group.front()->name;
    Function function{name, identifier(name), {}};
    try {
      function.cases = cases_of(group);
    } catch (const Error& error) {
      throw within(string_literal(name), error);
    }
    functions.push_back(std::move(function));
  }
  refuse_collisions(functions);
  return functions;
}

}  // namespace tiletune::codegen
