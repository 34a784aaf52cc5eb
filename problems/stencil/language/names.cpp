#include "problems/stencil/language/names.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tiletune::stencil {

const char* noun_of(Names::Kind kind) {
  return std::array{"a param",    "a local", "a field", "a series", "a set of sources", "a set of receivers",
                    "a reduction"}[static_cast<int>(kind)];
}

Names::Names(const expression::Text& update, const Setting& setting, Program& program)
    : update_(update), setting_(setting), program_(program) {
  for (const std::string& name : setting.params)
    entries_.emplace(name, Entry{Kind::param, static_cast<int>(entries_.size())});
}

Names::Entry* Names::find(std::string_view name) {
  const auto known = entries_.find(name);
  return known == entries_.end() ? nullptr : &known->second;
}

Names::Entry& Names::of_kind(Kind kind, std::string_view name) {
  Entry* known = find(name);
  if (known == nullptr) return entries_.emplace(name, Entry{kind, add_to_program(kind, name), name}).first->second;
  if (known->kind == kind) return *known;
  update_.fail(name, fmt::format("'{}' is {}, and cannot be {} too; give each its own name", name, noun_of(known->kind),
                                 noun_of(kind)));
}

int Names::add_to_program(Kind kind, std::string_view name) {
  const auto append = [&](auto& all, auto one, const char* noun, int limit, const char* remedy) {
    if (std::ssize(all) == limit) {
      update_.fail(name, fmt::format("'{}' would be {} number {}, and the limit is {}; {}", name, noun, limit + 1,
                                     limit, remedy));
    }
    all.push_back(std::move(one));
    return static_cast<int>(all.size()) - 1;
  };
  const std::string text(name);
  if (kind == Kind::series) return append(program_.series, text, "series", max_series, "combine some before the call");
  if (kind == Kind::reduction)
    return append(program_.reductions, NamedReduction{{}, text}, "reduction", max_reductions,
                  "move some to a stencil of their own");
  if (kind != Kind::field) {
    return append(program_.points, NamedPoints{PointsFacts{.is_source = kind == Kind::sources}, text}, "set of points",
                  max_point_sets, "merge some, or split the update");
  }
  FieldFacts facts{.type = setting_.type};
  std::ranges::copy(setting_.sides, facts.sides);
  if (const auto stated = setting_.fields.find(text); stated != setting_.fields.end()) facts = stated->second;
  return append(program_.fields, NamedField{facts, text}, "field", max_fields,
                "declare numbers as params, or split the update");
}

void Names::add_local(std::string_view name, int node) {
  const auto [entry, is_new] = entries_.emplace(name, Entry{Kind::local, node, name});
  if (is_new) return;
  if (entry->second.kind != Kind::field)
    update_.fail(name, fmt::format("'{}' is {}; assign to another name", name, noun_of(entry->second.kind)));
  update_.fail(name, fmt::format("'{0}' is read before this assignment, which makes it a field; write {0}.next = ... "
                                 "to update a field, or assign a local above its first use",
                                 name));
}

/// A misspelt param or local is taken for a field, and leaves the true name unused.
void Names::require_used(const std::string& name, const Entry& entry) const {
  if (entry.used || (entry.kind != Kind::param && entry.kind != Kind::local)) return;
  const char* kind = entry.kind == Kind::param ? "param" : "local";
  for (const NamedField& field : program_.fields) {
    const Entry& suspect = entries_.at(field.name);
    const std::string advice = suggestion(field.name, std::span(&name, 1));
    const bool only_one_letter =
        name.size() == 1 && field.name.size() == 1 && lower_case(name) != lower_case(field.name);
    if (suspect.written || !advice.ends_with('?') || only_one_letter) continue;
    update_.fail(suspect.place, fmt::format("'{}' is taken for a field, while the {} '{}' is never used; {}",
                                            field.name, kind, name, advice));
  }
  if (name == "step()" && program_.reads_step)
    throw bad_input("'step()' is no param of the problem; give it to a call, or in Python to a call or to bind");
  const std::string message = fmt::format("the {} '{}' is never used; use it or remove it", kind, name);
  if (entry.kind == Kind::param) throw bad_input(message);
  update_.fail(entry.place, message);
}

void Names::require_complete() const {
  for (const auto& [name, entry] : entries_) {
    require_used(name, entry);
    if (!entry.prev.empty() && !entry.written) {
      update_.fail(entry.prev,
                   fmt::format("{0}.prev is read, but {0} never changes; assign {0}.next, or read {0}", name));
    }
  }
}

}  // namespace tiletune::stencil
