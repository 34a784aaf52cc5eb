#include "tuner/cli/commands.hpp"

int main(int argc, char** argv) {
  return tiletune::cli::run_program("tiletune", tiletune::cli::all_commands, argc, argv);
}
