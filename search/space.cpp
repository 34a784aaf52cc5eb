#include "search/space.hpp"

#include <algorithm>
#include <bitset>
#include <limits>

#include "search/random.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::search {
namespace {

std::optional<std::size_t> index_of(const Axis& axis, std::string_view label) {
  if (std::ranges::count(axis.former_labels, label) > 0) return axis.default_index;
  const auto found = std::ranges::find(axis.labels, label);
  return found == axis.labels.end() ? std::nullopt : std::optional<std::size_t>(found - axis.labels.begin());
}

}  // namespace

std::size_t Space::add(Axis axis) {
  const auto refuse = [&](const std::string& cause) { throw bad_input("axis '" + axis.name + "' " + cause); };
  if (axes_.size() == Config::max_axes) refuse("is one too many; a space has at most 32");
  if (axis.values.empty() || axis.values.size() != axis.labels.size()) refuse("needs values, and a label for each");
  if (axis.values.size() > std::numeric_limits<std::uint16_t>::max()) refuse("has over 65,535 values; give it fewer");
  std::vector<std::string_view> labels(axis.labels.begin(), axis.labels.end());
  std::ranges::sort(labels);
  if (std::ranges::adjacent_find(labels) != labels.end()) refuse("lists a value twice");
  if (std::ranges::find(axes_, axis.name, &Axis::name) != axes_.end()) refuse("is declared twice; rename one");
  axes_.push_back(std::move(axis));
  constraints_.emplace_back();
  return axes_.size() - 1;
}

void Space::require(std::string reason, Predicate holds) {
  constraints_.back().push_back({std::move(reason), std::move(holds), true});
}

void Space::prune(std::string reason, Predicate holds) {
  constraints_.back().push_back({std::move(reason), std::move(holds), false});
}

std::optional<std::string_view> Space::violation(const Config& config, Rules rules) const {
  for (const auto& level : constraints_) {
    for (const Constraint& constraint : level) {
      if (!constraint.allows(config, rules)) return constraint.reason;
    }
  }
  return std::nullopt;
}

bool Space::holds_at(std::size_t axes_set, const Config& config, Rules rules) const {
  return std::ranges::all_of(constraints_[axes_set],
                             [&](const Constraint& each) { return each.allows(config, rules); });
}

bool Space::enumerate(std::size_t axes_set, Config& config, Enumeration& found) const {
  if (found.visits_left-- == 0) return false;
  if (!holds_at(axes_set, config, found.rules)) return true;
  if (axes_set == axes_.size()) {
    if (found.configs.size() == found.limit) return false;
    found.configs.push_back(config);
    return true;
  }
  if (found.only_adjusts && !axes_[axes_set].adjustable) return enumerate(axes_set + 1, config, found);
  for (std::size_t value = 0; value < axes_[axes_set].values.size(); ++value) {
    config.index[axes_set] = value;
    if (!enumerate(axes_set + 1, config, found)) return false;
  }
  config.index[axes_set] = 0;
  return true;
}

std::optional<std::string> Space::obstacle() const {
  const auto is_empty = [](const Space& space) {
    Config config;
    Enumeration found{.rules = Rules::all, .limit = 0, .visits_left = SIZE_MAX};
    return space.enumerate(0, config, found);
  };
  if (!is_empty(*this)) return std::nullopt;
  Space so_far = *this;
  for (auto& level : so_far.constraints_) level.clear();
  for (std::size_t level = 0; level < constraints_.size(); ++level) {
    for (const Constraint& constraint : constraints_[level]) {
      so_far.constraints_[level].push_back(constraint);
      if (is_empty(so_far)) return constraint.reason;
    }
  }
  return std::nullopt;
}

std::optional<Config> Space::draw(Random& random, Rules rules) const {
  Config config;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    // Drawing one axis again, and not the whole config, keeps a tightly constrained space from starving the sample.
    const std::size_t count = axes_[axis].values.size();
    std::size_t draws_left = 2 * count;
    do {
      if (draws_left-- == 0) return std::nullopt;
      config.index[axis] = random.below(count);
    } while (!holds_at(axis + 1, config, rules));
  }
  return config;
}

std::vector<Config> Space::configs(std::size_t limit, std::uint64_t seed, Rules rules) const {
  constexpr std::size_t cheap_to_list = 8192;
  constexpr std::size_t visits_per_config = 200;
  Enumeration found{.rules = rules, .limit = std::max(limit, cheap_to_list)};
  found.visits_left = std::min(found.limit, SIZE_MAX / visits_per_config) * visits_per_config;
  Config config;
  const bool complete = enumerate(0, config, found);
  std::vector<Config> configs = std::move(found.configs);
  if (complete && configs.size() <= limit) return configs;

  Random random(seed);
  if (complete) {
    random.shuffle(configs);
    configs.resize(limit);
  } else {
    configs.clear();
    for (std::size_t draws = 0; configs.size() < limit && draws < 10 * found.limit; ++draws) {
      if (const auto drawn = draw(random, rules)) configs.push_back(*drawn);
    }
  }
  std::ranges::sort(configs);
  configs.erase(std::ranges::unique(configs).begin(), configs.end());
  return configs;
}

bool Space::adjust(std::size_t axes_set, Config& config) const {
  if (!holds_at(axes_set, config, Rules::all)) return false;
  if (axes_set == axes_.size() || adjust(axes_set + 1, config)) return true;
  if (!axes_[axes_set].adjustable) return false;
  const int wanted = config.index[axes_set], count = static_cast<int>(axes_[axes_set].values.size());
  for (int distance = 1; distance < count; ++distance) {
    for (const int value : {wanted - distance, wanted + distance}) {
      if (value < 0 || value >= count) continue;
      config.index[axes_set] = value;
      if (adjust(axes_set + 1, config)) return true;
    }
  }
  config.index[axes_set] = wanted;
  return false;
}

std::optional<Config> Space::adjusted(Config config) const {
  return adjust(0, config) ? std::optional(config) : std::nullopt;
}

std::vector<Config> Space::adjustments(Config config, Rules rules) const {
  Enumeration found{.rules = rules, .limit = SIZE_MAX, .visits_left = SIZE_MAX, .only_adjusts = true};
  enumerate(0, config, found);
  return std::move(found.configs);
}

std::string Space::text(const Config& config) const {
  std::string text;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    text.append(axis == 0 ? "" : " ").append(axes_[axis].name).append("=");
    text.append(axes_[axis].labels.at(config.index[axis]));
  }
  return text;
}

const Axis* Space::axis_named(std::string_view name) const {
  auto axis = std::ranges::find(axes_, name, &Axis::name);
  if (axis == axes_.end()) {
    axis =
        std::ranges::find_if(axes_, [&](const Axis& each) { return std::ranges::count(each.former_names, name) > 0; });
  }
  return axis == axes_.end() ? nullptr : &*axis;
}

Config Space::defaults() const {
  Config config;
  std::ranges::transform(axes_, config.index.begin(), &Axis::default_index);
  return config;
}

std::optional<std::string_view> Space::assign(std::string_view text, Config& config) const {
  constexpr std::string_view gaps = " ,\t\n\v\f\r";
  std::bitset<Config::max_axes> given;
  for (std::size_t start = text.find_first_not_of(gaps); start != std::string_view::npos;) {
    const std::string_view word = text.substr(start, text.find_first_of(gaps, start) - start);
    start = text.find_first_not_of(gaps, start + word.size());
    const std::size_t equals = word.find('=');
    const Axis* const axis = equals == std::string_view::npos ? nullptr : axis_named(word.substr(0, equals));
    if (axis == nullptr || given[axis - axes_.data()]) return word;
    const std::optional<std::size_t> index = index_of(*axis, word.substr(equals + 1));
    if (!index) return word;
    config.index[axis - axes_.data()] = *index;
    given[axis - axes_.data()] = true;
  }
  return std::nullopt;
}

std::optional<Config> Space::try_parse(std::string_view text) const {
  Config config = defaults();
  return assign(text, config) ? std::nullopt : std::optional(config);
}

Config Space::parse(std::string_view text, const std::optional<Config>& base) const {
  Config config = base.value_or(defaults());
  const std::optional<std::string_view> refused = assign(text, config);
  if (!refused) return config;

  const std::string word(*refused);
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos) throw bad_input("'" + word + "' has no value; write a config as name=value ...");
  const std::string name = word.substr(0, equals), value = word.substr(equals + 1);
  const Axis* const axis = axis_named(name);
  if (axis == nullptr) {
    std::vector<std::string> names(axes_.size());
    std::ranges::transform(axes_, names.begin(), &Axis::name);
    throw bad_input("unknown tunable '" + name + "'; " + suggestion(name, names));
  }
  if (index_of(*axis, value)) throw bad_input("tunable '" + name + "' is given twice; keep one");
  throw bad_input("no config has " + word + "; " + suggestion(value, axis->labels));
}

}  // namespace tiletune::search
