// Conway's Game of Life: comparisons and logic give 1 or 0, so a rule is an expression like any other.
#include <random>

#include "checked_field.hpp"

int main() {
  return example::run([] {
    constexpr int height = 360, width = 640;
    const tiletune::Stencil stencil{
        .shape = {height, width}, .steps = 200, .boundary = {tiletune::Boundary::periodic}, .update = R"(
      neighbours = alive[-1,-1] + alive[-1,0] + alive[-1,1] +
                   alive[ 0,-1]               + alive[ 0,1] +
                   alive[ 1,-1] + alive[ 1,0] + alive[ 1,1]
      alive.next = neighbours == 3 || alive && neighbours == 2
    )"};

    example::use_gpu();
    const auto life = tiletune::Tuner().best(stencil);

    std::minstd_rand random;
    example::CheckedField alive("alive", example::plane_of(height, width, [&](int, int) { return random() % 3 == 0; }));
    life({.fields = {alive.gpu()}});
    tiletune::evaluate(stencil, {.fields = {alive.host()}});
    std::printf("%td cells are alive after %ld generations\n", std::ranges::count(alive.values(), 1.0F), stencil.steps);
    return alive.agrees() ? 0 : 1;
  });
}
