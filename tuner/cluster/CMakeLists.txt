tiletune_library(cluster LINKS tiletune_engine)

# Only the C interface is used, so any MPI will do.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  tiletune_program(tiletune-mpi FOLDERS mpi LINKS tiletune_cluster tiletune_cli MPI::MPI_CXX)
  add_dependencies(tiletune-mpi tiletune-worker)
endif()
