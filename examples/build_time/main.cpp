#include <algorithm>
#include <cstdio>
#include <my_kernels.hpp>
#include <numeric>
#include <vector>

#include "../device_memory.hpp"

namespace {

/// With A all 2 and B all 3, every element of D is 6 k.
bool projects(int m) {
  constexpr int n = 512, k = 384;
  const example::DeviceArray<float> a(std::vector<float>(m * k, 2)), b(std::vector<float>(k * n, 3)), d(m * n);
  my_kernels::project({.a = a.data(), .b = b.data(), .d = d.data(), .size = m});
  return std::ranges::count(d.to_host(), 6.0F * k) == m * n;
}

/// A spike takes a random walk: of the 4^10 paths of ten steps, 252^2 end where they began.
bool smooths() {
  constexpr int cells = 512 * 512;
  constexpr float paths = 1 << 20;
  const example::DeviceArray<float> current(cells), spare(cells);
  example::upload(current.data(), &paths, 1);
  tiletune::Field u{"u", current.data(), spare.data()};
  my_kernels::smooth({.fields = {&u}});
  const std::vector<float> result = example::download<float>(u.current, cells);
  return result[0] == 252 * 252 && std::accumulate(result.begin(), result.end(), 0.0) == paths;
}

}  // namespace

int main() {
  return example::run([] {
    example::use_gpu();
    const bool right = projects(16) && projects(256) && smooths();
    std::puts(right ? "the built-in kernels are right" : "a built-in kernel is wrong");
    return right ? 0 : 1;
  });
}
