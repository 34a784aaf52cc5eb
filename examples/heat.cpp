// Heat flows from a hot wall into a cold cube. `scripts/tune examples/quickstart.toml` tunes this very stencil.
#include <tiletune/tiletune.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "device_memory.hpp"

int main() {
  return example::run([] {
    constexpr std::int64_t n = 256, cells = n * n * n;
    const tiletune::Stencil stencil{
        .shape = {n, n, n},
        .steps = 100,
        .params = {{"a", 0.125}},
        .update = "u.next = u + a*(u[-1,0,0] + u[1,0,0] + u[0,-1,0] + u[0,1,0] + u[0,0,-1] + u[0,0,1] - 6*u)"};

    example::use_gpu();
    const tiletune::StencilKernel heat = tiletune::Tuner().best(stencil);
    std::printf("%s %s\n", heat.family().c_str(), heat.config().c_str());

    // The default boundary is fixed, so the walls keep the values that they start with.
    std::vector<float> start(cells), scratch(cells);
    std::fill_n(start.begin(), n * n, 100.0F);
    const example::DeviceArray<float> current(start), spare(cells);
    tiletune::Field u{"u", current.data(), spare.data()};

    // A call may take any number of steps. Afterwards `current` is the newest, on the GPU and on the host alike.
    constexpr int checked_steps = 11;
    heat({.fields = {&u}, .steps = checked_steps});
    tiletune::Field on_host{"u", start.data(), scratch.data()};
    tiletune::evaluate(stencil, {.fields = {&on_host}, .steps = checked_steps});
    const std::vector<float> result = example::download<float>(u.current, cells);
    const bool right = std::equal(result.begin(), result.end(), static_cast<const float*>(on_host.current));
    std::printf("after %d steps: %s\n", checked_steps, right ? "equal to the host's in every cell" : "WRONG");

    constexpr int steps = 1000;
    const auto began = std::chrono::steady_clock::now();
    heat({.fields = {&u}, .params = {{"a", 0.15}}, .steps = steps});
    example::synchronize();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
    const float* probe = static_cast<const float*>(u.current) + (10 * n + n / 2) * n + n / 2;
    std::printf("%d more steps at %.0f GCells/s; ten cells from the hot wall it is %.1f degrees\n", steps,
                1e-9 * cells * steps / taken.count(), example::download<float>(probe, 1)[0]);
    return right ? 0 : 1;
  });
}
