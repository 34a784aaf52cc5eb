#include "tuner/engine/predictor.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "support/integers.hpp"

namespace tiletune::engine {
namespace {

/// Moves one tunable at a time for as long as the estimate falls, and adds all that it sees to `guesses`.
void descend(const Family& family, Guess from, std::vector<Guess>& guesses) {
  const std::vector<search::Axis>& axes = family.space().axes();
  for (std::size_t axis = 0, unmoved = 0; unmoved < axes.size(); axis = (axis + 1) % axes.size(), ++unmoved) {
    for (std::size_t value = 0; value < axes[axis].values.size(); ++value) {
      Guess other = from;
      other.config.index[axis] = value;
      if (other.config == from.config || family.space().violation(other.config)) continue;
      other.time_us = expected_step_us(family, other.config);
      guesses.push_back(other);
      if (other.time_us < from.time_us) {
        from = other;
        unmoved = 0;
      }
    }
  }
}

std::vector<Guess> guesses_of(const Family& family, std::size_t position) {
  constexpr std::size_t sampled = 2048, descents = 12;
  if (const auto config = family.default_config()) return {{expected_step_us(family, *config), position, *config}};
  std::vector<Guess> guesses;
  for (const search::Config& config : family.space().configs(sampled)) {
    guesses.push_back({expected_step_us(family, config), position, config});
  }
  std::ranges::sort(guesses);
  const std::size_t starts = std::min(descents, guesses.size());
  for (std::size_t start = 0; start < starts; ++start) descend(family, guesses[start], guesses);
  return guesses;
}

}  // namespace

Predictor::Predictor(const Problem& problem, const Target& target, Registry registry)
    : problem_(problem), target_(target), registry_(registry), bound_(registry.size()) {}

const Family* Predictor::family(std::size_t position) {
  if (position == registry_.size()) return nullptr;
  if (!bound_[position]) bound_[position] = registry_[position].bind(problem_, target_);
  return bound_[position]->get();
}

const std::optional<std::vector<std::string>>& Predictor::shortlist(std::size_t position) {
  const auto [entry, is_new] = shortlists_.try_emplace(position);
  if (is_new && family(position) != nullptr) entry->second = family(position)->shortlist();
  return entry->second;
}

db::Variant Predictor::variant(const Guess& guess) const {
  return {std::string(registry_[guess.family].name), (*bound_[guess.family])->space().text(guess.config)};
}

Source Predictor::source(const Guess& guess) const { return (*bound_[guess.family])->source(guess.config); }

KernelChoice Predictor::kernel(const Guess& guess) const {
  return kernel_choice(registry_[guess.family], **bound_[guess.family], guess.config);
}

std::vector<Guess> Predictor::best_binaries(std::vector<Guess> guesses, std::size_t count) const {
  std::ranges::sort(guesses);
  std::vector<Guess> best;
  std::set<std::string> sources;
  for (const Guess& guess : guesses) {
    if (best.size() == count) break;
    if (sources.insert(source(guess).hash()).second) best.push_back(guess);
  }
  return best;
}

std::vector<Guess> Predictor::search(std::size_t count) {
  std::vector<Guess> guesses;
  for (std::size_t position = 0; position < registry_.size(); ++position) {
    if (const Family* bound = family(position))
      std::ranges::copy(guesses_of(*bound, position), std::back_inserter(guesses));
  }
  return best_binaries(std::move(guesses), count);
}

std::vector<Guess> Predictor::search_like(std::span<const Guess> shortlisted, std::size_t count) {
  constexpr double near_ratio = 1.1;
  std::set<std::size_t> positions;
  std::vector<Guess> guesses;
  for (const Guess& guess : shortlisted) {
    if (guess.time_us <= near_ratio * shortlisted.front().time_us && positions.insert(guess.family).second)
      std::ranges::copy(guesses_of(*family(guess.family), guess.family), std::back_inserter(guesses));
  }
  return best_binaries(std::move(guesses), count);
}

std::optional<Guess> Predictor::best_launch(std::size_t position, const search::Config& config, search::Rules rules) {
  const Family& bound = *family(position);
  std::vector<search::Config> launches = bound.space().adjustments(config);
  if (launches.empty() && !bound.space().violation(config, rules)) launches.push_back(config);
  std::optional<Guess> best;
  for (const search::Config& launch : launches) {
    const Guess guess{expected_step_us(bound, launch), position, launch};
    if (!best || guess < *best) best = guess;
  }
  return best;
}

void Predictor::add_shortlisted(std::size_t position, search::Rules rules, std::vector<Guess>& guesses) {
  const auto& texts = shortlist(position);
  if (!texts) return;
  for (const std::string& text : *texts) {
    const std::optional<search::Config> config = family(position)->space().try_parse(text);
    if (const auto guess = config ? best_launch(position, *config, rules) : std::nullopt) guesses.push_back(*guess);
  }
}

std::vector<Guess> Predictor::shortlisted(search::Rules rules) {
  std::vector<Guess> guesses;
  for (std::size_t position = 0; position < registry_.size(); ++position) {
    add_shortlisted(position, rules, guesses);
  }
  std::ranges::sort(guesses);
  return guesses;
}

std::vector<Guess> Predictor::own_choices() {
  constexpr std::size_t most_searched = 8;
  std::vector<Guess> guesses, searched;
  for (std::size_t position = 0; position < registry_.size(); ++position) {
    const Family* const bound = family(position);
    if (bound == nullptr) continue;
    const std::size_t before = guesses.size();
    const auto& texts = shortlist(position);
    add_shortlisted(position, search::Rules::all, guesses);
    // An empty list says that other families do better. One that does not fit says nothing.
    if (!texts || (!texts->empty() && guesses.size() == before))
      std::ranges::copy(guesses_of(*bound, position), std::back_inserter(searched));
  }
  std::ranges::copy(best_binaries(std::move(searched), most_searched), std::back_inserter(guesses));
  std::ranges::sort(guesses);
  return guesses;
}

bool Predictor::must_search() {
  for (std::size_t position = 0; position < registry_.size(); ++position) {
    if (shortlist(position)) return false;
  }
  return true;
}

std::size_t Predictor::position_of(std::string_view name) const {
  return std::ranges::find(registry_, name, &FamilyEntry::name) - registry_.begin();
}

bool Predictor::is_outclassed(std::string_view name) {
  const auto& texts = shortlist(position_of(name));
  return texts && texts->empty();
}

Guess Predictor::improved(const Guess& guess) {
  std::vector<Guess> seen{guess};
  descend(*family(guess.family), guess, seen);
  return std::ranges::min(seen);
}

std::optional<Guess> Predictor::fitted(const db::Variant& variant) {
  const std::size_t position = position_of(variant.family);
  const Family* const bound = family(position);
  const auto stated = bound == nullptr ? std::nullopt : bound->space().try_parse(variant.config);
  const auto config = stated ? bound->space().adjusted(*stated) : std::nullopt;
  if (!config) return std::nullopt;
  return Guess{expected_step_us(*bound, *config), position, *config};
}

Repertoire repertoire_of(const Problem& problem, const Target& target) {
  struct Member {
    Source source;
    std::set<std::int64_t> runs{};
    int chosen = 0;  ///< At how many sizes it is as good as the model's choice.
  };
  constexpr double near_ratio = 1.1;  // It will be the choice at some size nearby, or for another layer.
  constexpr std::int64_t largest = 8192;
  if (problem.kind().resized == nullptr) return {};
  std::map<std::string, Member> by_hash;
  // Steps of about a third, in eights so that every size is aligned alike.
  for (std::int64_t size = 8; size <= largest; size += round_up(size / 3, 8)) {
    const std::optional<Problem> other = problem.kind().resized(problem, size);
    if (!other) continue;
    Predictor predictor(*other, target);
    const std::vector<Guess> guesses = predictor.shortlisted(search::Rules::required);
    for (const Guess& guess : guesses) {
      const Source source = predictor.source(guess);
      Member& member = by_hash.try_emplace(source.hash(), Member{source}).first->second;
      member.runs.insert(size);
      if (guess.time_us <= near_ratio * guesses.front().time_us) ++member.chosen;
    }
  }

  std::vector<Member> members;
  members.reserve(by_hash.size());
  for (auto& [hash, member] : by_hash) members.push_back(std::move(member));
  Repertoire repertoire;
  // Each time, the one that runs most of the sizes that none before it does, and then the most often chosen.
  while (!members.empty()) {
    const auto next = std::ranges::max_element(
        members, {}, [](const Member& each) { return std::pair(each.runs.size(), each.chosen); });
    const Member taken = std::move(*next);
    members.erase(next);
    if (taken.runs.empty() && taken.chosen == 0) break;
    repertoire.sources.push_back(taken.source);
    if (!taken.runs.empty()) ++repertoire.sufficient;
    for (Member& each : members) std::erase_if(each.runs, [&](std::int64_t size) { return taken.runs.contains(size); });
  }
  return repertoire;
}

std::vector<KernelChoice> predict(const Problem& problem, const Target& target, std::size_t count, Registry registry) {
  Predictor predictor(problem, target, registry);
  std::vector<KernelChoice> kernels;
  for (const Guess& guess : predictor.search(count)) kernels.push_back(predictor.kernel(guess));
  if (kernels.empty()) throw unserved(problem, target, registry);
  return kernels;
}

}  // namespace tiletune::engine
