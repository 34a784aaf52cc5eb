// Regression over the configs of one space. Eigen is slow to compile, so it stays out of this header.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "search/domain.hpp"

namespace tiletune::search {

/// Where a value is known or wanted.
struct Site {
  const Config* config = nullptr;
  Features trends{};  ///< The value may depend on each linearly, with a slope of about 1.
};

/// The belief about some sites, which narrows as they are chosen for trial.
class Forecast {
 public:
  struct State;
  explicit Forecast(std::unique_ptr<State> state);
  Forecast(Forecast&&) noexcept;
  Forecast& operator=(Forecast&&) noexcept;
  ~Forecast();

  [[nodiscard]] std::span<const double> means() const;
  [[nodiscard]] std::span<const double> variances() const;

  /// Lowers the variances as a trial of this site will, whatever its result.
  void assume_tried(std::size_t site);

 private:
  std::unique_ptr<State> state_;
};

/// The covariance is a Matern 3/2 of a distance between configs, plus a constant and the products of the trends.
/// Values should be standardised.
class GaussianProcess {
 public:
  class Kernel;
  explicit GaussianProcess(const std::vector<Axis>& axes);
  GaussianProcess(GaussianProcess&&) noexcept;
  GaussianProcess& operator=(GaussianProcess&&) noexcept;
  ~GaussianProcess();

  /// Moves the hyperparameters a few steps towards those that explain the values best.
  void fit(std::span<const Site> known, std::span<const double> values);

  /// The process and the wanted sites must outlive the forecast.
  [[nodiscard]] Forecast forecast(std::span<const Site> known, std::span<const double> values,
                                  std::span<const Site> wanted) const;

 private:
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace tiletune::search
