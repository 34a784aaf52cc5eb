// An acoustic wave, 8th order in space: `.prev`, a coefficient field, and a source that is added between steps.
#include <cmath>
#include <numbers>

#include "checked_field.hpp"

namespace {

/// The Ricker wavelet of seismic modelling.
float pulse(int step) {
  const double phase = std::pow(std::numbers::pi * (step - 25) / 25.0, 2);
  return static_cast<float>((1 - 2 * phase) * std::exp(-phase));
}

}  // namespace

int main() {
  return example::run([] {
    constexpr int n = 64, source = (n / 3 * n + n / 2) * n + n / 2;
    const tiletune::Stencil stencil{.shape = {n, n, n}, .update = R"(
      s1 = u[-1,0,0] + u[1,0,0] + u[0,-1,0] + u[0,1,0] + u[0,0,-1] + u[0,0,1]
      s2 = u[-2,0,0] + u[2,0,0] + u[0,-2,0] + u[0,2,0] + u[0,0,-2] + u[0,0,2]
      s3 = u[-3,0,0] + u[3,0,0] + u[0,-3,0] + u[0,3,0] + u[0,0,-3] + u[0,0,3]
      s4 = u[-4,0,0] + u[4,0,0] + u[0,-4,0] + u[0,4,0] + u[0,0,-4] + u[0,0,4]
      u.next = 2*u - u.prev + m*(-205/24*u + 8/5*s1 - 1/5*s2 + 8/315*s3 - 1/560*s4)
    )"};

    example::use_gpu();
    const auto wave = tiletune::Tuner().best(stencil);

    // m is (velocity * dt / h)^2: slow rock above fast. u's spare buffer holds the step before, so both start at rest.
    example::CheckedField m("m", example::plane_of(n, n * n, [](int z, int) { return z < n / 2 ? 0.05 : 0.12; }));
    example::CheckedField u("u", std::vector<float>(std::size_t{n} * n * n));

    for (int step = 0; step < 80; ++step) {
      // Your own program would add the source with a small kernel in the same stream.
      float* on_gpu = static_cast<float*>(u.gpu()->current) + source;
      const float raised = example::download<float>(on_gpu, 1)[0] + pulse(step);
      example::upload(on_gpu, &raised, 1);
      wave({.fields = {u.gpu(), m.gpu()}});

      static_cast<float*>(u.host()->current)[source] += pulse(step);
      tiletune::evaluate(stencil, {.fields = {u.host(), m.host()}});
    }
    std::printf("the pressure 12 cells below the source is %g\n", u.values()[source + 12 * n * n]);
    return u.agrees() ? 0 : 1;
  });
}
