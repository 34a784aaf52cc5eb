// tiletune-worker: the work that may crash or hang, kept out of the process that asked for it.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include "tuner/compile/pool.hpp"
#include "tuner/measure/worker/serve.hpp"
#include "tuner/process/helper.hpp"

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const auto& parent = tiletune::process::connect_to_parent();
    arguments.at(0) == "compile" ? tiletune::compile::serve(parent) : tiletune::measure::serve(parent);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tiletune-worker: %s\n", error.what());
    std::_Exit(1);
  }
  // Nothing here needs tidying, and the libraries' destructors may wait for a kernel that never ends.
  std::_Exit(0);
}
