#include <tiletune/tiletune.hpp>

#include "memory.hpp"

int main(int argc, char** argv) {
  return example::run([&] {
    Memory memory(argc, argv);
    const tiletune::Tuner tuner;
    void* const d = memory.filled(0);
    tuner.best(tiletune::Gemm{.m = 64, .n = 64, .k = 64})({.a = memory.filled(2), .b = memory.filled(3), .d = d});
    memory.expect(d, 64 * 64, 2 * 3 * 64);
    try {
      (void)tuner.best(tiletune::Gemm{.m = -1});
    } catch (const tiletune::Error& error) {
      return error.kind() == tiletune::Error::Kind::bad_input ? 0 : 1;
    }
    return 1;
  });
}
