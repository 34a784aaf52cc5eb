#include "search/gaussian_process.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

namespace tiletune::search {

using Eigen::ArrayXd;
using Eigen::ArrayXXd;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

/// The squared distance is a weighted sum of terms, each of which compares one feature of one axis's values.
class GaussianProcess::Kernel {
 public:
  explicit Kernel(const std::vector<Axis>& axes) {
    std::vector<double> start{1, 0.01};  // signal and noise variance
    const auto add = [&](std::size_t axis, std::vector<double> feature, bool is_label, double weight) {
      terms_.push_back({axis, std::move(feature), is_label});
      start.push_back(weight);
    };
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const std::vector<double>& values = axes[axis].values;
      if (values.size() == 2) add(axis, {0, 1}, true, 0.1);
      if (values.size() <= 2) continue;
      add(axis, magnitudes(values), false, 0.2);
      add(axis, values, true, 0.032);
      add(axis, powers_of_two(values), true, 0.032);
    }
    log_start = Eigen::Map<const ArrayXd>(start.data(), std::ssize(start)).log();
    log_parameters = log_start;
  }

  ArrayXd log_start, log_parameters;  ///< Of the signal variance, the noise variance, and each term's weight.

  [[nodiscard]] double signal() const { return std::exp(log_parameters[0]); }
  [[nodiscard]] double noise() const { return std::exp(log_parameters[1]) + jitter; }

  /// Rows are few, and columns may be many.
  [[nodiscard]] MatrixXd covariance(std::span<const Site> rows, std::span<const Site> columns) const {
    return covariance_at(scaled_distances(rows, columns), rows, columns);
  }

  /// Of the log likelihood of `values`, by each log parameter.
  [[nodiscard]] ArrayXd gradient(std::span<const Site> sites, const VectorXd& values) const {
    const ArrayXXd distances = scaled_distances(sites, sites);
    const MatrixXd whitener = whitener_of(covariance_at(distances, sites, sites));
    const MatrixXd inverse = whitener.transpose() * whitener;
    const VectorXd weights = inverse * values;
    // The likelihood's slope by each element of the covariance, then by each squared distance.
    const ArrayXXd by_element = 0.5 * (weights * weights.transpose() - inverse).array();
    const ArrayXXd decayed = by_element * signal() * (-distances).exp();

    ArrayXd slopes = ArrayXd::Zero(log_parameters.size());
    slopes[0] = (decayed * (1 + distances)).sum();
    slopes[1] = by_element.matrix().trace() * (noise() - jitter);
    for (std::size_t t = 0; t < terms_.size(); ++t) {
      const ArrayXXd table = terms_[t].table(sites);
      for (Index column = 0; column < std::ssize(sites); ++column) {
        slopes[2 + t] += (decayed.col(column) * table.col(terms_[t].value_of(sites[column]))).sum();
      }
      slopes[2 + t] *= -1.5 * std::exp(log_parameters[2 + t]);
    }
    return slopes;
  }

  /// The inverse of the Cholesky factor of the covariance with noise.
  [[nodiscard]] MatrixXd whitener_of(MatrixXd covariance) const {
    covariance.diagonal().array() += noise();
    MatrixXd whitener = MatrixXd::Identity(covariance.rows(), covariance.cols());
    if (whitener.size() > 0) covariance.llt().matrixL().solveInPlace(whitener);
    return whitener;
  }

 private:
  static constexpr double jitter = 1e-4;

  struct Term {
    std::size_t axis;
    std::vector<double> feature;  ///< For each value of the axis.
    bool is_label;                ///< Only whether it differs counts, not by how much.

    [[nodiscard]] Index value_of(const Site& site) const { return site.config->index[axis]; }

    /// The term between each site and each value of the axis.
    [[nodiscard]] ArrayXXd table(std::span<const Site> sites) const {
      ArrayXXd terms(sites.size(), feature.size());
      for (Index value = 0; value < terms.cols(); ++value) {
        for (Index site = 0; site < terms.rows(); ++site) {
          const double difference = feature[value] - feature[value_of(sites[site])];
          terms(site, value) = is_label ? static_cast<double>(difference != 0) : difference * difference;
        }
      }
      return terms;
    }
  };

  /// The logarithms, or the positions if a value has none, scaled to [0, 1].
  static std::vector<double> magnitudes(std::vector<double> values) {
    const bool positive = std::ranges::min(values) > 0;
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = positive ? std::log2(values[i]) : i;
    const auto [least, most] = std::ranges::minmax(values);
    for (double& value : values) value = most > least ? (value - least) / (most - least) : 0;
    return values;
  }

  static std::vector<double> powers_of_two(std::vector<double> values) {
    int exponent = 0;
    for (double& value : values) value = std::frexp(value, &exponent) == 0.5 ? 1 : 0;
    return values;
  }

  /// The distances times the square root of 3.
  [[nodiscard]] ArrayXXd scaled_distances(std::span<const Site> rows, std::span<const Site> columns) const {
    ArrayXXd squares = ArrayXXd::Zero(std::ssize(rows), std::ssize(columns));
    for (std::size_t t = 0; t < terms_.size();) {
      const Term& first = terms_[t];
      ArrayXXd table = ArrayXXd::Zero(std::ssize(rows), std::ssize(first.feature));
      for (; t < terms_.size() && terms_[t].axis == first.axis; ++t) {
        table += std::exp(log_parameters[2 + t]) * terms_[t].table(rows);
      }
      for (Index c = 0; c < squares.cols(); ++c) squares.col(c) += table.col(first.value_of(columns[c]));
    }
    return (3 * squares).sqrt();
  }

  [[nodiscard]] MatrixXd covariance_at(const ArrayXXd& distances, std::span<const Site> rows,
                                       std::span<const Site> columns) const {
    MatrixXd covariance = 1 + signal() * (1 + distances) * (-distances).exp();
    VectorXd trends(rows.size());
    for (std::size_t i = 0; i < Features().size(); ++i) {
      std::ranges::transform(rows, trends.data(), [i](const Site& site) { return site.trends[i]; });
      for (Index c = 0; c < covariance.cols(); ++c) covariance.col(c) += columns[c].trends[i] * trends;
    }
    return covariance;
  }

  std::vector<Term> terms_;
};

/// The posterior covariance of the sites is the kernel's, less E'E for `explained` and each of `assumed` as E.
struct Forecast::State {
  const GaussianProcess::Kernel* kernel = nullptr;
  std::span<const Site> sites;
  MatrixXd explained;
  std::vector<VectorXd> assumed;
  VectorXd means, variances;
};

Forecast::Forecast(std::unique_ptr<State> state) : state_(std::move(state)) {}
Forecast::Forecast(Forecast&&) noexcept = default;
Forecast& Forecast::operator=(Forecast&&) noexcept = default;
Forecast::~Forecast() = default;

std::span<const double> Forecast::means() const { return {state_->means.data(), state_->sites.size()}; }
std::span<const double> Forecast::variances() const { return {state_->variances.data(), state_->sites.size()}; }

void Forecast::assume_tried(std::size_t site) {
  State& state = *state_;
  VectorXd shared = state.kernel->covariance(state.sites.subspan(site, 1), state.sites).transpose();
  shared -= state.explained.transpose() * state.explained.col(site);
  for (const VectorXd& earlier : state.assumed) shared -= earlier[site] * earlier;
  shared /= std::sqrt(state.variances[site] + state.kernel->noise());
  state.variances = (state.variances - shared.cwiseAbs2()).cwiseMax(0);
  state.assumed.push_back(std::move(shared));
}

GaussianProcess::GaussianProcess(const std::vector<Axis>& axes) : kernel_(std::make_unique<Kernel>(axes)) {}
GaussianProcess::GaussianProcess(GaussianProcess&&) noexcept = default;
GaussianProcess& GaussianProcess::operator=(GaussianProcess&&) noexcept = default;
GaussianProcess::~GaussianProcess() = default;

void GaussianProcess::fit(std::span<const Site> known, std::span<const double> values) {
  // Rprop, which needs only the signs of the slopes, under a unit normal prior around the starting values.
  constexpr int steps = 10;
  const VectorXd targets = Eigen::Map<const VectorXd>(values.data(), std::ssize(values));
  ArrayXd& parameters = kernel_->log_parameters;
  ArrayXd step = ArrayXd::Constant(parameters.size(), 0.3);
  ArrayXd last_sign = ArrayXd::Zero(parameters.size());
  for (int i = 0; i < steps; ++i) {
    const ArrayXd sign = (kernel_->gradient(known, targets) - (parameters - kernel_->log_start)).sign();
    for (Index p = 0; p < step.size(); ++p) {
      if (last_sign[p] != 0) step[p] *= sign[p] == last_sign[p] ? 1.2 : 0.5;
    }
    parameters += sign * step;
    last_sign = sign;
  }
}

Forecast GaussianProcess::forecast(std::span<const Site> known, std::span<const double> values,
                                   std::span<const Site> wanted) const {
  const MatrixXd whitener = kernel_->whitener_of(kernel_->covariance(known, known));
  auto state = std::make_unique<Forecast::State>();
  state->kernel = kernel_.get();
  state->sites = wanted;
  state->explained = kernel_->covariance(known, wanted);
  if (state->explained.size() > 0) state->explained = whitener.triangularView<Eigen::Lower>() * state->explained;
  const VectorXd whitened = whitener * Eigen::Map<const VectorXd>(values.data(), std::ssize(values));
  state->means = state->explained.transpose() * whitened;
  state->variances.resize(std::ssize(wanted));
  for (Index site = 0; site < std::ssize(wanted); ++site) {
    const Features& trends = wanted[site].trends;
    const double before = std::inner_product(trends.begin(), trends.end(), trends.begin(), 1 + kernel_->signal());
    state->variances[site] = std::max(0.0, before - state->explained.col(site).squaredNorm());
  }
  return Forecast(std::move(state));
}

}  // namespace tiletune::search
