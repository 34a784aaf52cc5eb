// Maxwell's equations in 2D, on a Yee grid: a step in two stages, since the electric field needs the new magnetic one.
#include <cmath>

#include "checked_field.hpp"

int main() {
  return example::run([] {
    constexpr int height = 300, width = 400;
    const tiletune::Stencil stencil{.shape = {height, width}, .steps = 250, .params = {{"courant", 0.5}}, .update = R"(
      hx.next = hx - courant*(ez[1,0] - ez)
      hy.next = hy + courant*(ez[0,1] - ez)
      ez.next = ez + courant/permittivity*((hy.next - hy.next[0,-1]) - (hx.next - hx.next[-1,0]))
    )"};

    example::use_gpu();
    const auto maxwell = tiletune::Tuner().best(stencil);

    // A flash beside a glass rod. Under the fixed boundary the walls reflect.
    const auto flash = [](int y, int x) { return std::max(0.0, 1 - std::hypot(y - 150, x - 150) / 10); };
    const auto rod = [](int y, int x) { return std::hypot(y - 150, x - 230) < 40 ? 2.25 : 1; };
    const std::vector<float> zeros(std::size_t{height} * width);
    example::CheckedField ez("ez", example::plane_of(height, width, flash)), hx("hx", zeros), hy("hy", zeros);
    example::CheckedField permittivity("permittivity", example::plane_of(height, width, rod));

    maxwell({.fields = {ez.gpu(), hx.gpu(), hy.gpu(), permittivity.gpu()}});
    tiletune::evaluate(stencil, {.fields = {ez.host(), hx.host(), hy.host(), permittivity.host()}});
    std::printf("the electric field peaks at %g\n", std::ranges::max(ez.values()));
    return ez.agrees() && hx.agrees() && hy.agrees() ? 0 : 1;
  });
}
