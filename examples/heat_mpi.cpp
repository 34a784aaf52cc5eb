// Heat on a torus, cut into a band of rows for each rank: `mpirun -n 2 build/bin/example_heat_mpi`.
// The rows inside a band need no ghosts, so the GPU works on them while the ranks trade their outermost rows.
#include <mpi.h>

#include <utility>

#include "checked_field.hpp"

namespace {

constexpr int band_rows = 512, width = 1024, steps = 50;

tiletune::Stencil heat_on(int rows, tiletune::Boundary across_rows) {
  return {.shape = {rows, width},
          .boundary = {across_rows, tiletune::Boundary::periodic},
          .update = "u.next = u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"};
}

/// Row 0 is a band's first. Its ghosts are rows -1 and `band_rows`.
float* row_of(float* band, int row) { return band + std::ptrdiff_t{row + 1} * width; }

/// Sends one row to the rank `to`, and fills a ghost row from the rank `from`. A CUDA-aware MPI would need no copies.
void pass_row(const float* row, int to, float* ghost, int from) {
  std::vector<float> cells = example::download<float>(row, width);
  MPI_Sendrecv_replace(cells.data(), width, MPI_FLOAT, to, 0, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  example::upload(ghost, cells.data(), width);
}

/// Advances this rank's band of `whole`, and returns it.
std::vector<float> solve_band(const std::vector<float>& whole, int rank, int ranks) {
  // Under `halo` a pointer addresses the first cell to update, and the rows around it are read where they lie.
  const tiletune::Tuner tuner;
  const auto inner_rows = tuner.best(heat_on(band_rows - 2, tiletune::Boundary::halo));
  const auto outer_row = tuner.best(heat_on(1, tiletune::Boundary::halo));

  constexpr std::size_t band_cells = std::size_t{band_rows} * width;
  const example::DeviceArray<float> first(band_cells + 2 * std::size_t{width}), second(first.size());
  float *current = first.data(), *spare = second.data();
  example::upload(row_of(current, 0), &whole[rank * band_cells], band_cells);
  const auto advance = [&](const tiletune::StencilKernel& kernel, int first_row, tiletune::Stream stream) {
    tiletune::Field u{"u", row_of(current, first_row), row_of(spare, first_row)};
    kernel({.fields = {&u}}, stream);
  };

  tiletune::Stream background = nullptr;
  constexpr unsigned non_blocking = 1;  // it runs beside the default stream, which the copies use
  example::driver("cuStreamCreate", &background, non_blocking);
  const int above = (rank + ranks - 1) % ranks, below = (rank + 1) % ranks;
  for (int step = 0; step < steps; ++step) {
    example::synchronize();
    advance(inner_rows, 1, background);
    pass_row(row_of(current, 0), above, row_of(current, band_rows), below);
    pass_row(row_of(current, band_rows - 1), below, row_of(current, -1), above);
    advance(outer_row, 0, nullptr);
    advance(outer_row, band_rows - 1, nullptr);
    std::swap(current, spare);
  }
  example::synchronize();
  example::driver("cuStreamDestroy_v2", background);
  return example::download<float>(row_of(current, 0), band_cells);
}

int solve_and_check() {
  int rank = 0, ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  example::use_gpu(rank % std::max(1, example::gpu_count()));

  std::vector<float> whole =
      example::plane_of(ranks * band_rows, width, [](int y, int x) { return (7 * y + 3 * x) % 101; });
  const std::vector<float> band = solve_band(whole, rank, ranks);

  // How the grid is cut changes no bit of the answer.
  std::vector<float> scratch(whole.size());
  tiletune::Field u{"u", whole.data(), scratch.data()};
  tiletune::evaluate(heat_on(ranks * band_rows, tiletune::Boundary::periodic), {.fields = {&u}, .steps = steps});
  const bool right = std::equal(band.begin(), band.end(), static_cast<const float*>(u.current) + rank * band.size());
  std::printf("rank %d of %d: %s\n", rank, ranks,
              right ? "equal to the whole grid on the host in every cell" : "WRONG");
  return right ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (const int status = example::run(solve_and_check); status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  return MPI_Finalize();
}
