#include "support/names.hpp"

#include <algorithm>
#include <locale>
#include <numeric>

#include "support/error.hpp"

namespace tiletune {
namespace {

/// For each value of an enum, in order: its label, then its synonyms.
struct Vocabulary {
  const char* noun;
  std::vector<std::vector<const char*>> words;
};

Vocabulary vocabulary_of(Type /*tag*/) {
  Vocabulary types{"type", {}};
  for (int row = 0; facts_of(static_cast<Type>(row)).bits != 0; ++row) {
    const TypeFacts facts = facts_of(static_cast<Type>(row));
    types.words.emplace_back(facts.names, std::ranges::find(facts.names, nullptr));
  }
  return types;
}
Vocabulary vocabulary_of(Layout /*tag*/) {
  return {"layout", {{"rrr"}, {"rrc"}, {"rcr"}, {"rcc"}, {"crr"}, {"crc"}, {"ccr"}, {"ccc"}}};
}
Vocabulary vocabulary_of(Math /*tag*/) { return {"math", {{"exact"}, {"tf32"}, {"split"}, {"fast"}}}; }
Vocabulary vocabulary_of(Activation /*tag*/) {
  return {"activation", {{"none"}, {"relu"}, {"gelu"}, {"gelu_tanh"}, {"silu"}, {"swiglu"}, {"geglu"}}};
}
Vocabulary vocabulary_of(Gated /*tag*/) { return {"gating", {{"none"}, {"halves"}, {"interleaved"}}}; }
Vocabulary vocabulary_of(Boundary /*tag*/) {
  return {"boundary",
          {{"fixed"},
           {"periodic", "wrap", "grid-wrap"},
           {"clamp", "nearest"},
           {"reflect", "grid-mirror"},
           {"mirror"},
           {"constant", "grid-constant"},
           {"halo"},
           {"odd_reflect"},
           {"odd_mirror"}}};
}
Vocabulary vocabulary_of(Origin /*tag*/) { return {"origin", {{"measured"}, {"nearest"}, {"predicted"}}}; }

template <class Enum>
const char* label_of(Enum value) {
  static const Vocabulary vocabulary = vocabulary_of(Enum{});
  const auto index = static_cast<std::size_t>(value);
  if (index >= vocabulary.words.size()) {
    throw bad_input(std::to_string(static_cast<int>(value)) + " is no " + vocabulary.noun + "; use a named value");
  }
  return vocabulary.words[index].front();
}

/// Insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

const char* label(Type type) { return label_of(type); }
const char* label(Layout layout) { return label_of(layout); }
const char* label(Math math) { return label_of(math); }
const char* label(Activation activation) { return label_of(activation); }
const char* label(Gated gated) { return label_of(gated); }
const char* label(Boundary boundary) { return label_of(boundary); }
const char* label(Origin origin) { return label_of(origin); }

template <class Enum>
Enum parse_label(std::string_view word) {
  static const Vocabulary vocabulary = vocabulary_of(Enum{});
  // As programs print them: torch.float16, at::Half, and f16_r for a real type in BLAS benchmarks.
  std::string lower = lower_case(word.substr(word.find_last_of(".:") + 1));
  if (lower.ends_with("_r")) lower.resize(lower.size() - 2);
  std::vector<std::string> labels;
  for (const auto& spellings : vocabulary.words) {
    if (std::ranges::find(spellings, lower) != spellings.end()) return static_cast<Enum>(labels.size());
    labels.emplace_back(spellings.front());
  }
  throw bad_input("unknown " + std::string(vocabulary.noun) + " '" + std::string(word) + "'; " +
                  suggestion(word, labels));
}

template Type parse_label(std::string_view);
template Layout parse_label(std::string_view);
template Math parse_label(std::string_view);
template Activation parse_label(std::string_view);
template Gated parse_label(std::string_view);
template Boundary parse_label(std::string_view);
template Origin parse_label(std::string_view);

std::string suggestion(std::string_view word, std::span<const std::string> known) {
  constexpr std::size_t longest_typo = 64;
  const std::string lower = lower_case(word.substr(0, longest_typo));
  std::size_t least = 1 + std::max<std::size_t>(1, lower.size() / 3);
  std::vector<std::string> closest;
  std::string choices;
  for (const std::string& name : known) {
    const std::size_t distance = edit_distance(lower, lower_case(name.substr(0, longest_typo)));
    if (distance < least) {
      least = distance;
      closest = {name};
    } else if (distance == least && !closest.empty()) {
      closest.push_back(name);
    }
    choices += (choices.empty() ? "" : ", ") + name;
  }
  const bool is_number = word.find_first_not_of("0123456789") == std::string_view::npos;  // 16 is no cure for 136.
  if (closest.size() == 1 && !is_number) return "did you mean '" + closest.front() + "'?";
  return known.empty() ? "there are none to choose from" : "choose one of " + choices;
}

bool is_near_miss(std::string_view word, std::string_view name) {
  const std::size_t slips = name.size() < 3 ? 0 : name.size() < 8 ? 1 : 2;
  return word.size() <= name.size() + slips && edit_distance(word, name) <= slips;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(letter, std::locale::classic());
  return lower;
}

}  // namespace tiletune
