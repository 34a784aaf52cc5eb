// Gray-Scott reaction and diffusion: two coupled fields on a torus. It writes a picture, by default gray_scott.pgm.
#include <cstdlib>
#include <fstream>

#include "checked_field.hpp"

namespace {

constexpr int n = 256;

void write_picture(const std::string& path, const std::vector<float>& values) {
  const float brightest = std::ranges::max(values);
  std::ofstream file(path, std::ios::binary);
  file << "P5 " << n << ' ' << n << " 255\n";
  for (const float value : values) file.put(static_cast<char>(static_cast<int>(255 * value / brightest)));
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
  std::printf("wrote %s\n", path.c_str());
}

bool is_seeded(int y, int x) {
  return (std::abs(y - 100) < 8 && std::abs(x - 110) < 12) || std::abs(y - 170) + std::abs(x - 160) < 12;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run([&] {
    const tiletune::Stencil stencil{.shape = {n, n},
                                    .steps = 200,
                                    .boundary = {tiletune::Boundary::periodic},
                                    .params = {{"du", 0.16}, {"dv", 0.08}, {"feed", 0.04}, {"kill", 0.059}},
                                    .update = R"(
      reaction = u*v*v
      u.next = u + du*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u) - reaction + feed*(1 - u)
      v.next = v + dv*(v[-1,0] + v[1,0] + v[0,-1] + v[0,1] - 4*v) + reaction - (feed + kill)*v
    )"};

    example::use_gpu();
    const auto react = tiletune::Tuner().best(stencil);
    example::CheckedField u("u", example::plane_of(n, n, [](int y, int x) { return is_seeded(y, x) ? 0.5 : 1; }));
    example::CheckedField v("v", example::plane_of(n, n, [](int y, int x) { return is_seeded(y, x) ? 0.25 : 0; }));

    react({.fields = {u.gpu(), v.gpu()}});
    tiletune::evaluate(stencil, {.fields = {u.host(), v.host()}});
    if (!u.agrees() || !v.agrees()) return 1;

    react({.fields = {u.gpu(), v.gpu()}, .steps = 10'000});
    write_picture(argc > 1 ? argv[1] : "gray_scott.pgm", v.values());
    return 0;
  });
}
