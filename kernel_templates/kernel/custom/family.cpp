// A user's own kernel. The problem states the space and the launch, and nothing is known of its speed.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernel_templates/kernel/custom/code.hpp"
#include "kernel_templates/kernel/families.hpp"
#include "support/scalars.hpp"

namespace tiletune::custom {
namespace {

/// The tunables' values in a config.
using Values = std::array<double, search::Config::max_axes>;

struct Rule {
  std::string reason;
  int last_tunable;
  std::function<bool(const Values&)> holds;
};

int last_tunable_of(const std::vector<Formula>& formulas) {
  int last = -1;
  for (const Formula& formula : formulas) last = std::max(last, formula.last_tunable());
  return last;
}

bool is_whole_within(double value, double least, double most) {
  return value == std::floor(value) && value >= least && value <= most;
}

Dim3 extents_of(const std::vector<Formula>& formulas, const Values& values) {
  const auto along = [&](std::size_t axis) {
    return axis < formulas.size() ? static_cast<u32>(std::fmin(std::fmax(formulas[axis](values), 1), UINT32_MAX)) : 1;
  };
  return {along(0), along(1), along(2)};
}

double volume_of(Dim3 extents) { return 1.0 * extents.x * extents.y * extents.z; }

void add_extent_rules(std::vector<Rule>& rules, const char* key, const std::vector<Formula>& formulas, Dim3 most) {
  for (std::size_t axis = 0; axis < formulas.size(); ++axis) {
    const Formula& formula = formulas[axis];
    const u32 limit = std::array{most.x, most.y, most.z}[axis];
    const bool may_need_rounding =
        formula.text().find('/') != std::string::npos && !formula.text().starts_with("ceil(");
    rules.push_back({fmt::format("the {}'s {} is a whole number from 1 to {}{}", key, formula.text(), limit,
                                 may_need_rounding ? " (/ does not round, so write ceil(a / b))" : ""),
                     formula.last_tunable(),
                     [&formula, limit](const Values& values) { return is_whole_within(formula(values), 1, limit); }});
  }
}

void add_launch_rules(std::vector<Rule>& rules, const Entry& entry, const Target& target) {
  add_extent_rules(rules, "block", entry.block, {1024, 1024, 64});
  rules.push_back({"a block has at most 1024 threads", last_tunable_of(entry.block),
                   [&entry](const Values& values) { return volume_of(extents_of(entry.block, values)) <= 1024; }});
  add_extent_rules(rules, "grid", entry.grid, {INT32_MAX, 65'535, 65'535});
  const int most_bytes = target.shared_bytes_per_block;
  rules.push_back({fmt::format("shared_bytes is a whole number up to {}", most_bytes),
                   entry.shared_bytes.last_tunable(), [&entry, most_bytes](const Values& values) {
                     return is_whole_within(entry.shared_bytes(values), 0, most_bytes);
                   }});
  if (entry.cluster.empty()) return;
  const u32 most_blocks = target.cluster_capacity.front() > 0 ? 16 : 1;
  add_extent_rules(rules, "cluster", entry.cluster, {most_blocks, most_blocks, most_blocks});
  rules.push_back({fmt::format("a cluster has at most {} blocks, and divides the grid", most_blocks),
                   std::max(last_tunable_of(entry.cluster), last_tunable_of(entry.grid)),
                   [&entry, most_blocks](const Values& values) {
                     const Dim3 cluster = extents_of(entry.cluster, values), grid = extents_of(entry.grid, values);
                     return volume_of(cluster) <= most_blocks && grid.x % cluster.x == 0 && grid.y % cluster.y == 0 &&
                            grid.z % cluster.z == 0;
                   }});
}

/// The user's first. Each may count on those before it.
std::vector<Rule> rules_of(const Definition& definition, const Target& target) {
  std::vector<Rule> rules;
  rules.reserve(definition.require.size());
  for (const Formula& formula : definition.require) {
    rules.push_back({formula.text(), formula.last_tunable(),
                     [&formula](const Values& values) { return std::abs(formula(values)) > 0; }});
  }
  add_launch_rules(rules, definition.entry, target);
  for (const Argument& argument : definition.arguments) {
    if (!argument.value || argument.value->last_tunable() < 0) continue;
    rules.push_back({fmt::format("{} fits in {}", argument.stated.name, label(argument.stated.type)),
                     argument.value->last_tunable(), [&argument](const Values& values) {
                       return scalar_bits((*argument.value)(values), argument.stated.type).has_value();
                     }});
  }
  return rules;
}

search::Axis axis_of(const Variable& tunable, const CustomKernel& kernel) {
  search::Axis axis{tunable.name, tunable.values};
  for (const auto& [word] : kernel.tunables.at(tunable.name)) {
    if (tunable.values.empty()) axis.values.push_back(static_cast<double>(axis.labels.size()));
    axis.labels.push_back(word);
  }
  return axis;
}

/// The first config that meets some rules, taking each tunable's values as they are listed.
class FirstValid {
 public:
  FirstValid(const std::vector<search::Axis>& axes, std::span<const Rule> rules) : axes_(axes), rules_(rules) {
    for (const Rule& rule : rules) last_tunable_ = std::max(last_tunable_, rule.last_tunable);
  }

  std::optional<search::Config> find() { return complete(-1) ? std::optional(config_) : std::nullopt; }

 private:
  bool complete(int last_set) {
    if (--visits_left_ < 0) {
      throw bad_input("none of the first 20 million configs is valid; start each tunable with a value that works");
    }
    const auto breaks = [&](const Rule& rule) { return rule.last_tunable == last_set && !rule.holds(values_); };
    if (std::ranges::any_of(rules_, breaks)) return false;
    if (last_set == last_tunable_) return true;
    const int axis = last_set + 1;
    for (std::size_t index = 0; index < axes_[axis].values.size(); ++index) {
      config_.index[axis] = index;
      values_[axis] = axes_[axis].values[index];
      if (complete(axis)) return true;
    }
    return false;
  }

  const std::vector<search::Axis>& axes_;
  std::span<const Rule> rules_;
  int last_tunable_ = -1;
  int visits_left_ = 20'000'000;
  search::Config config_;
  Values values_{};
};

search::Config default_of(const std::vector<search::Axis>& axes, std::span<const Rule> rules) {
  if (const auto config = FirstValid(axes, rules).find()) return *config;
  std::size_t count = 1;
  while (FirstValid(axes, rules.first(count)).find()) ++count;
  const bool is_alone = !FirstValid(axes, rules.subspan(count - 1, 1)).find();
  throw bad_input(fmt::format("no config is valid: none {}has `{}`; relax that, or give the tunables other values",
                              is_alone ? "" : "that meets the earlier constraints ", rules[count - 1].reason));
}

/// Each parameter, and each address that a symbol is filled from, has a cell of this size in the launch's argument.
constexpr std::size_t cell_bytes = 16;

void add_to_launch(const Argument& argument, const Signature& signature, const Values& values, Launch& launch) {
  const auto add_cell = [&] {
    launch.argument.resize(launch.argument.size() + cell_bytes);
    return launch.argument.size() - cell_bytes;
  };
  const CustomKernel::Argument& stated = argument.stated;
  const slot::Pointer pointer{argument.position};
  if (!stated.symbol.empty()) {
    const std::int64_t bytes = signature.operands[argument.position].axes.front().extent * size_of(stated.type);
    launch.slots.push_back({add_cell(), pointer});
    launch.symbols.push_back({'&' + stated.symbol, launch.slots.back().offset, bytes});
  }
  if (!argument.is_parameter()) return;
  const std::size_t offset = launch.parameter_offsets.emplace_back(add_cell());
  if (stated.memory == CustomKernel::Memory::texture) {
    launch.slots.push_back({offset, slot::Texture{pointer, size_of(stated.type), facts_of(stated.type).texture_code}});
  } else if (!argument.value) {
    launch.slots.push_back({offset, pointer});
  } else if (argument.position >= 0) {
    launch.slots.push_back({offset, slot::Scalar{argument.position, stated.type}});
  } else {
    const u64 bits = scalar_bits((*argument.value)(values), stated.type).value_or(0);
    std::memcpy(&launch.argument[offset], &bits, sizeof bits);
  }
}

class CustomFamily final : public Family {
 public:
  CustomFamily(const Problem& problem, const Entry& entry, const Target& target)
      : definition_(problem.as<Definition>()),
        signature_(problem.signature),
        entry_(entry),
        target_(target),
        code_(*definition_, target) {
    const std::vector<Rule> rules = rules_of(*definition_, target);
    for (int last = -1; last < std::ssize(definition_->tunables); ++last) {
      if (last >= 0) space_.add(axis_of(definition_->tunables[last], definition_->stated));
      for (const Rule& rule : rules) {
        if (rule.last_tunable != last) continue;
        space_.require(rule.reason,
                       [this, holds = rule.holds](const search::Config& config) { return holds(values_of(config)); });
      }
    }
    default_ = default_of(space_.axes(), rules);
  }

  [[nodiscard]] const search::Space& space() const override { return space_; }
  [[nodiscard]] std::optional<search::Config> default_config() const override { return default_; }
  [[nodiscard]] Source source(const search::Config& config) const override {
    Source source = code_.source(entry_, config);
    // The reference runs only on a GPU, with these values. This shows a mistake in it wherever the default is compiled.
    if (config == default_) source.text += code_.check_of_reference(config);
    return source;
  }

  [[nodiscard]] Plan plan(const search::Config& config) const override {
    const Values values = values_of(config);
    Launch launch{code_.entry_name(entry_, config), extents_of(entry_.grid, values), extents_of(entry_.block, values),
                  extents_of(entry_.cluster, values), static_cast<int>(entry_.shared_bytes(values))};
    for (const Argument& argument : definition_->arguments) add_to_launch(argument, signature_, values, launch);
    return {.passes = {{.launches = {launch}}}};
  }

  [[nodiscard]] model::Estimate estimate(const search::Config& config) const override {
    const Values values = values_of(config);
    const model::Block block{.threads = static_cast<int>(volume_of(extents_of(entry_.block, values))),
                             .shared_bytes = static_cast<int>(entry_.shared_bytes(values)),
                             .cluster = static_cast<int>(volume_of(extents_of(entry_.cluster, values)))};
    const auto blocks = static_cast<std::int64_t>(volume_of(extents_of(entry_.grid, values)));
    return {.demand = {.block = block, .blocks = blocks}, .is_modelled = false};
  }

  /// Throws unless `entry_`, which is not the problem's own, can be launched with the default config.
  void check_launch() const {
    std::vector<Rule> rules;
    add_launch_rules(rules, entry_, target_);
    for (const Rule& rule : rules) {
      if (!rule.holds(values_of(default_)))
        throw bad_input("the reference cannot be launched; see that " + rule.reason);
    }
  }

 private:
  [[nodiscard]] Values values_of(const search::Config& config) const {
    Values values{};
    for (std::size_t at = 0; const search::Axis& axis : space_.axes()) {
      values[at] = axis.values[config.index[at]];
      ++at;
    }
    return values;
  }

  std::shared_ptr<const Definition> definition_;
  Signature signature_;
  const Entry& entry_;
  Target target_;
  Code code_;
  search::Space space_;
  search::Config default_;
};

}  // namespace

std::unique_ptr<Family> bind_custom(const Problem& problem, const Target& target) {
  const auto definition = problem.as<Definition>();
  return definition ? std::make_unique<CustomFamily>(problem, definition->entry, target) : nullptr;
}

std::unique_ptr<Family> bind_reference(const Problem& problem, const Target& target) {
  const auto definition = problem.as<Definition>();
  if (!definition || !definition->reference) return nullptr;
  auto family = std::make_unique<CustomFamily>(problem, *definition->reference, target);
  family->check_launch();
  return family;
}

}  // namespace tiletune::custom
