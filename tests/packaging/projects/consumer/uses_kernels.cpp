#include <my_kernels.hpp>

#include "memory.hpp"

template <class Call>
bool is_refused(const Call& call) {
  try {
    call();
  } catch (const tiletune::Error& error) {
    return error.kind() == tiletune::Error::Kind::bad_input;
  }
  return false;
}

int main(int argc, char** argv) {
  return example::run([&] {
    Memory memory(argc, argv);
    tiletune::GemmArguments product{.a = memory.filled(2), .b = memory.filled(3), .d = memory.filled(0)};
    for (const int size : {1, 9, 16}) {
      product.size = size;
      my_kernels::mlp_up(product);
      memory.expect(product.d, size * 64, 2 * 3 * 64);
    }
    product.size = 17;
    require(is_refused([&] { my_kernels::mlp_up(product); }), "a size outside the range was taken");

    void* const start = memory.filled(1);
    tiletune::Field u{"u", start, memory.filled(0)};
    my_kernels::default_({.type = tiletune::Type::f32}, {.fields = {&u}, .steps = 3});
    require(u.spare == start, "an odd number of steps left the buffers as they were");
    memory.expect(u.current, 1024, 8);
    require(is_refused([&] { my_kernels::default_({.type = tiletune::Type::f16}, {.fields = {&u}}); }),
            "a problem that was not built was taken");
    return 0;
  });
}
