#include "tuner/cluster/mpi/world.hpp"

#include <mpi.h>

#include <chrono>
#include <cstdlib>
#include <thread>

namespace tiletune::cluster {
namespace {

constexpr int tag = 0;

/// MPI's own waits spin.
MPI_Status await_message(int from) {
  MPI_Status status{};
  for (int arrived = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    MPI_Iprobe(from, tag, MPI_COMM_WORLD, &arrived, &status);
    if (arrived != 0) return status;
  }
}

}  // namespace

// No status is checked, since MPI's default is to end the job on any error.
World::World() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm machine{};
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &local_rank_);
  MPI_Comm_size(machine, &local_size_);
  MPI_Comm_free(&machine);
}

World::~World() { MPI_Finalize(); }

int World::next_sender() const { return await_message(MPI_ANY_SOURCE).MPI_SOURCE; }

void World::abort(int status) const {
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

void World::send_bytes(int to, std::string_view bytes) {
  MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, tag, MPI_COMM_WORLD);
}

std::string World::receive_bytes(int from) {
  MPI_Status status = await_message(from);
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  std::string bytes(count, '\0');
  MPI_Recv(bytes.data(), count, MPI_BYTE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return bytes;
}

}  // namespace tiletune::cluster
