// The temperature of a chip: a read-only field of power, insulated edges, and a param that changes between calls.
#include "checked_field.hpp"

int main() {
  return example::run([] {
    constexpr int n = 512;
    const tiletune::Stencil stencil{
        .shape = {n, n},
        .steps = 100,
        .boundary = {tiletune::Boundary::clamp},
        .params = {{"dt", 0.34}, {"gx", 0.1}, {"gy", 0.12}, {"gz", 0.01}, {"ambient", 40}},
        .update =
            "t.next = t + dt*(power + gy*(t[-1,0] + t[1,0] - 2*t) + gx*(t[0,-1] + t[0,1] - 2*t) + gz*(ambient - t))"};

    example::use_gpu();
    const auto conduct = tiletune::Tuner().best(stencil);

    const auto cores = [](int y, int x) { return y % 128 < 48 && x % 128 < 64 ? 0.6 : 0.05; };
    example::CheckedField power("power", example::plane_of(n, n, cores));
    example::CheckedField t("t", std::vector<float>(std::size_t{n} * n, 40));

    // A param is an argument of the launch, so a new value needs no new kernel.
    for (const double cooling : {0.005, 0.02, 0.08}) {
      conduct({.fields = {t.gpu(), power.gpu()}, .params = {{"gz", cooling}}});
      tiletune::evaluate(stencil, {.fields = {t.host(), power.host()}, .params = {{"gz", cooling}}});
      std::printf("with cooling %.3f the hottest spot is at %.1f degrees\n", cooling, std::ranges::max(t.values()));
    }
    return t.agrees() ? 0 : 1;
  });
}
