#include "tuner/cli/speedups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tiletune::cli {
namespace {

ClassSummary summarise(const std::string& name, const std::vector<double>& ratios) {
  double log_sum = 0;
  for (const double ratio : ratios) log_sum += std::log(ratio);
  const auto [least, most] = std::ranges::minmax(ratios);
  return {name, ratios.size(), std::exp(log_sum / static_cast<double>(ratios.size())), least, most};
}

}  // namespace

std::vector<ClassSummary> summarise_classes(std::span<const Speedup> speedups) {
  using Class = std::pair<std::string, std::vector<double>>;
  std::vector<Class> classes;
  std::vector<double> all;
  for (const auto& [name, ratio] : speedups) {
    all.push_back(ratio);
    if (name.find('/') == std::string::npos) continue;
    const std::string class_name = name.substr(0, name.find('/'));
    auto found = std::ranges::find(classes, class_name, &Class::first);
    if (found == classes.end()) found = classes.insert(found, {class_name, {}});
    found->second.push_back(ratio);
  }
  if (all.size() > (classes.empty() ? 0 : classes.front().second.size())) classes.emplace_back("all", all);
  std::vector<ClassSummary> summaries(classes.size());
  std::ranges::transform(classes, summaries.begin(), [](const Class& one) { return summarise(one.first, one.second); });
  return summaries;
}

std::string speedup_text(double ratio) { return fmt::format("{:.2f} x", ratio); }

}  // namespace tiletune::cli
