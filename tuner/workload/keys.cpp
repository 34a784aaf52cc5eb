#include "tuner/workload/keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/names.hpp"

namespace tiletune::workload {
namespace {

void read(const Value& value, std::int64_t& to) { to = value.as_integer(); }
void read(const Value& value, double& to) { to = value.as_real(); }
void read(const Value& value, bool& to) { to = value.as_bool(); }
void read(const Value& value, std::string& to) { to = value.as_text(); }

void read(const Value& value, int& to) {
  to = static_cast<int>(value.as_integer());
  if (to != value.as_integer()) throw value.error("which is too large; check its digits");
}

template <class Enum>
  requires std::is_enum_v<Enum>
void read(const Value& value, Enum& to) {
  const std::string word = excerpt(trimmed(value.as_text()));
  try {
    to = parse_label<Enum>(word);
  } catch (const Error& error) {
    throw LineError(value.line, error.what());
  }
}

template <class T>
void read(const Value& value, std::optional<T>& to) {
  read(value, to.emplace());
}

/// A single value is a list of one.
template <class T>
void read(const Value& value, std::vector<T>& to) {
  if (value.form != Value::Form::list) return read(value, to.emplace_back());
  for (const Value& item : value.items) read(item, to.emplace_back());
}

void read(const Value& value, Extent& to) {
  if (value.form != Value::Form::table) {
    to = value.as_integer();
    return;
  }
  std::map<std::string, std::int64_t> ends;
  for (const Value& end : value.items) ends[canonical_key(end.key)] = end.as_integer();
  if (value.items.size() != 2 || !ends.contains("min") || !ends.contains("max")) {
    throw value.error("but no range; write one such as { min = 1, max = 8192 }");
  }
  to = {ends["min"], ends["max"]};
}

void read(const Value& value, std::pair<double, double>& to) {
  if (value.form != Value::Form::list || value.items.size() != 2) {
    throw value.error("where two numbers belong; write a range such as [0.01, 0.1]");
  }
  to = {value.items[0].as_real(), value.items[1].as_real()};
}

template <class T>
void read(const Value& value, std::map<std::string, T>& to) {
  for (const Value& member : value.as_table(value.key == "params" ? "{ a = 0.125 }" : "{ u = [0, 1] }")) {
    read(member, to[member.key]);
  }
}

void read_weights(const Value& value, std::size_t axis, Weights& to) {
  const bool is_list = value.form == Value::Form::list;
  if (axis == to.shape.size() ? is_list : !is_list || std::ssize(value.items) != to.shape[axis]) {
    throw LineError(value.line, "the rows of weights differ in length or depth; fill them out with zeros");
  }
  if (!is_list) to.values.push_back(value.as_real());
  for (const Value& item : value.items) read_weights(item, axis + 1, to);
}

void read(const Value& value, Weights& to) {
  for (const Value* first = &value; first->form == Value::Form::list && !first->items.empty();) {
    to.shape.push_back(std::ssize(first->items));
    first = &first->items.front();
  }
  if (to.shape.empty()) throw value.error("where lists of numbers belong; write one such as [[0, 1, 0], ...]");
  read_weights(value, 0, to);
}

template <class Problem>
struct Key {
  const char* name;
  void (*set)(Problem& problem, const Value& value);
};

template <auto member, class Problem>
void set_member(Problem& problem, const Value& value) {
  read(value, problem.*member);
}

void set_size(Gemm& gemm, const Value& value) { gemm.m = gemm.n = gemm.k = value.as_integer(); }

/// A column-major matrix that BLAS transposes is a row-major one. `letter` is its place in the layout's name.
template <int letter>
void set_transpose(Gemm& gemm, const Value& value) {
  const std::string word = lower_case(trimmed(value.as_text()));
  const bool transposed = word == "t" || word == "true" || word == "1";
  if (!transposed && word != "n" && word != "false" && word != "0") throw value.error("which is unknown; write N or T");
  std::string layout = label(gemm.layout);
  layout[letter] = transposed ? 'r' : 'c';
  gemm.layout = parse_label<Layout>(layout);
}

constexpr auto gemm_key_table = std::to_array<Key<Gemm>>({
    {"type", set_member<&Gemm::type>},
    {"m", set_member<&Gemm::m>},
    {"n", set_member<&Gemm::n>},
    {"k", set_member<&Gemm::k>},
    {"size", set_size},
    {"layout", set_member<&Gemm::layout>},
    {"trans_a", set_transpose<0>},
    {"trans_b", set_transpose<1>},
    {"out_type", set_member<&Gemm::out_type>},
    {"math", set_member<&Gemm::math>},
    {"batch", set_member<&Gemm::batch>},
    {"lda", set_member<&Gemm::lda>},
    {"ldb", set_member<&Gemm::ldb>},
    {"ldc", set_member<&Gemm::ldc>},
    {"ldd", set_member<&Gemm::ldd>},
    {"stride_a", set_member<&Gemm::stride_a>},
    {"stride_b", set_member<&Gemm::stride_b>},
    {"stride_c", set_member<&Gemm::stride_c>},
    {"stride_d", set_member<&Gemm::stride_d>},
    {"alignment", set_member<&Gemm::alignment>},
    {"add_c", set_member<&Gemm::add_c>},
    {"bias", set_member<&Gemm::bias>},
    {"activation", set_member<&Gemm::activation>},
});

constexpr auto stencil_key_table = std::to_array<Key<Stencil>>({
    {"type", set_member<&Stencil::type>},
    {"shape", set_member<&Stencil::shape>},
    {"steps", set_member<&Stencil::steps>},
    {"boundary", set_member<&Stencil::boundary>},
    {"params", set_member<&Stencil::params>},
    {"update", set_member<&Stencil::update>},
    {"weights", set_member<&Stencil::weights>},
    {"strides", set_member<&Stencil::strides>},
    {"alignment", set_member<&Stencil::alignment>},
    {"boundary_value", set_member<&Stencil::boundary_value>},
    {"inputs", set_member<&Stencil::inputs>},
});

template <class KeyTable>
std::vector<std::string> names_in(const KeyTable& keys) {
  std::vector<std::string> names{"name"};
  for (const auto& key : keys) names.emplace_back(key.name);
  return names;
}

template <class Problem, class KeyTable>
Problem filled(Problem problem, const KeyTable& keys, const std::vector<const Value*>& members) {
  for (const Value* member : members) {
    const auto key = std::ranges::find(keys, member->key, &Key<Problem>::name);
    if (key != keys.end()) key->set(problem, *member);
  }
  return problem;
}

bool is_blas(const Value& table) { return table.find("trans_a") != nullptr || table.find("trans_b") != nullptr; }

/// The member of the table that says what `key` would, in another way.
const Value* rival_of(const Value& table, std::string_view key) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> rivals{{{"size", "m"},
                                                                                 {"size", "n"},
                                                                                 {"size", "k"},
                                                                                 {"layout", "trans_a"},
                                                                                 {"layout", "trans_b"},
                                                                                 {"update", "weights"}}};
  for (const auto& [one, other] : rivals) {
    const Value* rival = key == one ? table.find(other) : key == other ? table.find(one) : nullptr;
    if (rival != nullptr) return rival;
  }
  return nullptr;
}

void check_member(const Value& table, const Value& member, const std::vector<std::string>& known) {
  if (std::ranges::count(known, member.key) == 0) {
    throw LineError(member.line, fmt::format("unknown key '{}' in a {}; {}", excerpt(member.key), table.key,
                                             suggestion(member.key, known)));
  }
  if (table.find(member.key) != &member) {
    throw LineError(member.line, fmt::format("{} is given twice; keep one", member.key));
  }
  if (const Value* rival = rival_of(table, member.key)) {
    throw LineError(member.line, fmt::format("{} and {} are both given; keep one", member.key, rival->key));
  }
  if (member.form == Value::Form::list && member.items.empty()) throw member.error("with nothing in it; add a value");
}

void require(const Value& table, const char* key, const char* remedy) {
  if (table.find(key) == nullptr && rival_of(table, key) == nullptr) {
    throw LineError(table.line, fmt::format("the {} has no {}; {}", table.key, key, remedy));
  }
}

}  // namespace

std::vector<std::string> gemm_keys() { return names_in(gemm_key_table); }

void complete(Value& table, const Defaults& defaults) {
  static const std::vector<std::string> of_gemm = gemm_keys(), of_stencil = names_in(stencil_key_table);
  const bool is_gemm = table.key == "gemm";
  const std::vector<std::string>& known = is_gemm ? of_gemm : of_stencil;
  for (Value& member : table.items) member.key = canonical_key(member.key);
  for (const Value& member : table.items) check_member(table, member, known);
  for (const auto& [key, text] : defaults) {
    if (std::ranges::count(known, key) > 0 && table.find(key) == nullptr && rival_of(table, key) == nullptr) {
      table.items.push_back({key, text});
    }
  }
  if (is_gemm) {
    for (const char* key : {"m", "n", "k"}) require(table, key, "give m, n and k, or size");
  } else {
    require(table, "shape", "give one such as shape = [512, 512]");
    require(table, "update", "give an update, or weights");
  }
}

bool expands(const Value& member) {
  if (member.form != Value::Form::list) return false;
  if (member.key == "shape" || member.key == "strides") return member.items.front().form == Value::Form::list;
  return member.key != "boundary" && member.key != "weights" && member.key != "inputs" && member.key != "name";
}

Spec spec_of(const Value& table, const std::vector<const Value*>& members) {
  if (table.key == "stencil") return filled(Stencil{}, stencil_key_table, members);
  return filled(Gemm{.layout = is_blas(table) ? Layout::ccc : Layout::rrr}, gemm_key_table, members);
}

}  // namespace tiletune::workload
