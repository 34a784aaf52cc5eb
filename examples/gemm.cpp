// A matrix multiply on the GPU, described by Eigen maps and checked against Eigen.
// `tiletune tune examples/quickstart.toml` tunes its problem; until then it runs the cost model's choice.
#include <Eigen/Core>
#include <cstdio>
#include <span>
#include <string>
#include <tiletune/eigen.hpp>
#include <tiletune/tiletune.hpp>

#include "device_memory.hpp"

namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

int multiply_and_check() {
  constexpr int m = 1024, n = 1536, k = 768;
  const Matrix a = Matrix::Random(m, k), b = Matrix::Random(k, n);

  example::use_gpu();
  const example::DeviceArray<float> device_a(std::span(a.data(), a.size()));
  const example::DeviceArray<float> device_b(std::span(b.data(), b.size()));
  const example::DeviceArray<float> device_d(m * n);

  // The maps view device memory. They give the sizes, type, layout and alignment, and are never read on the host.
  const auto [problem, arguments] = tiletune::from_eigen(
      Matrix::Map(device_a.data(), m, k), Matrix::Map(device_b.data(), k, n), Matrix::Map(device_d.data(), m, n));
  const tiletune::Tuner tuner(
      {.on_warning = [](const std::string& message) { std::fprintf(stderr, "warning: %s\n", message.c_str()); }});
  const tiletune::GemmKernel gemm = tuner.best(problem);
  gemm(arguments);

  const Matrix expected = a * b;
  const float error = (Matrix::Map(device_d.to_host().data(), m, n) - expected).norm() / expected.norm();
  std::printf("%s kernel: %s %s\nrelative error against Eigen: %.1e\n",
              gemm.origin() == tiletune::Origin::measured ? "tuned" : "untuned", gemm.family().c_str(),
              gemm.config().c_str(), error);
  return error < 1e-5F ? 0 : 1;
}

}  // namespace

int main() { return example::run(multiply_and_check); }
