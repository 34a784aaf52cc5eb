#include "tuner/measure/cublas_library.hpp"

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/toolkit.hpp"

namespace tiletune::measure {

std::string CublasLibraries::version() const {
  const std::size_t number = lt.function<std::size_t (*)()>("cublasLtGetVersion")();
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

CublasLibraries open_cublas() {
  for (const ToolkitFolder& folder : toolkit_folders("cublas", "TILETUNE_CUBLAS")) {
    const auto lt = SharedLibrary::open(folder.library("cublasLt"));
    if (const auto blas = lt ? SharedLibrary::open(folder.library("cublas")) : std::nullopt) return {*lt, *blas};
  }
  const bool takes_13 = driver_can_load({13, 0});
  throw failure(fmt::format(
      "cuBLAS (libcublas.so.{}) was not found{}, so GEMMs have no baseline; install such a CUDA toolkit or `pip "
      "install "
      "nvidia-cublas{}`, and set TILETUNE_CUBLAS to its folder",
      takes_13 ? "13 or .12" : "12, for this driver", note_on_setting("TILETUNE_CUBLAS"), takes_13 ? "" : "-cu12"));
}

}  // namespace tiletune::measure
