#pragma once

#include <fmt/core.h>

#include <Eigen/Cholesky>
#include <nlohmann/json.hpp>
#include <sstream>

#include "kernel_templates/family.hpp"
#include "support/error.hpp"
#include "tuner/engine/kernel_choice.hpp"
#include "tuner/measure/target_json.hpp"

namespace tiletune::refit {

using Eigen::MatrixXd, Eigen::VectorXd;

struct Sample {
  std::shared_ptr<const Family> family;
  search::Config config;
  double step_us;
};

/// The timed trials of today's templates.
inline std::vector<Sample> samples_of(const nlohmann::json& exported) {
  std::vector<Sample> samples;
  for (const auto& entry : exported) {
    const Problem problem = problems_of(spec_from_json_text(entry.at("spec").get<std::string>())).back();
    const Target target = measure::target_from_json_text(entry.at("target").get<std::string>());
    for (const FamilyEntry& listed : families()) {
      const std::shared_ptr<const Family> family = listed.bind(problem, target);
      for (const auto& trial : entry.at("trials")) {
        const db::Variant variant{.template_hash = trial.at("template_hash").get<std::string>()};
        if (!family || engine::template_of(variant) != listed.template_hash() || trial.at("time_us").is_null())
          continue;
        samples.push_back({family, family->space().parse(trial.at("config").get<std::string>()),
                           trial.at("time_us").get<double>() / std::max<std::int64_t>(problem.signature.steps, 1)});
      }
    }
  }
  return samples;
}

/// Levenberg-Marquardt. The differences are wide, so that they see past the steps that whole waves put in an estimate.
template <class Errors>
VectorXd least_squares(VectorXd x, const Errors& errors_at) {
  constexpr double difference = 0.01;
  VectorXd errors = errors_at(x);
  MatrixXd slopes(errors.size(), x.size());
  double damping = 1;
  for (int round = 0; round < 50; ++round) {
    for (int i = 0; i < x.size(); ++i)
      slopes.col(i) = (errors_at(x + difference * VectorXd::Unit(x.size(), i)) - errors) / difference;
    const MatrixXd normal = slopes.transpose() * slopes + damping * MatrixXd::Identity(x.size(), x.size());
    const VectorXd next = x - normal.llt().solve(slopes.transpose() * errors), next_errors = errors_at(next);
    const bool better = next_errors.norm() < errors.norm();
    if (better) std::tie(x, errors) = std::tie(next, next_errors);
    damping *= better ? 0.5 : 8;
  }
  return x;
}

/// Fits the constants of `owner`, in place, to trials as `tiletune db export --format json` writes them. Returns the
/// new initialisers, and the error before and after.
inline std::string refit(std::string_view owner, const nlohmann::json& exported) {
  std::vector<double*> constants;
  std::string declarations;
  for (const model::FittedConstants& group : model::fitted_constants()) {
    if (group.owner != owner) continue;
    for (double& value : group.values) constants.push_back(&value);
    declarations += std::string(group.declaration) + ",";
  }
  if (constants.empty()) throw bad_input(fmt::format("'{}' has no fitted constants; name a family, or model", owner));
  const std::vector<Sample> samples = samples_of(exported);
  if (samples.empty()) throw bad_input("no timed trial is of today's templates; tune on a GPU, and export again");

  // Constants move in log space, which keeps them positive and their units out of the damping.
  const auto errors_at = [&](const VectorXd& logs) {
    for (int i = 0; i < logs.size(); ++i) *constants[i] = std::exp(logs[i]);
    return VectorXd(VectorXd::NullaryExpr(std::ssize(samples), [&](Eigen::Index i) {
      return std::log(samples[i].family->estimate(samples[i].config).time_us / samples[i].step_us);
    }));
  };
  const auto rms_at = [&](const VectorXd& logs) { return errors_at(logs).norm() / std::sqrt(samples.size()); };
  const VectorXd start =
      VectorXd::NullaryExpr(std::ssize(constants), [&](Eigen::Index i) { return std::log(*constants[i]); });
  const double before = rms_at(start), after = rms_at(least_squares(start, errors_at));

  std::string report = fmt::format("// RMS error in log time, over {} trials: {:.3f} before, {:.3f} after\n",
                                   samples.size(), before, after);
  std::istringstream list(declarations);
  for (const double* value : constants) {
    std::string name, old_value;
    std::getline(std::getline(list >> std::ws, name, '='), old_value, ',');
    report += fmt::format("{}= {:.3g},  // was{}\n", name, *value, old_value);
  }
  return report;
}

}  // namespace tiletune::refit
