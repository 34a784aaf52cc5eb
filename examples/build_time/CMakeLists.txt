# A project of its own, whose kernels are tuned and compiled by its build. The program then needs only the driver.
#
#   cmake -S examples/build_time -B build-example -DCMAKE_PREFIX_PATH=<where tiletune is installed>
#   cmake --build build-example && build-example/build_time
cmake_minimum_required(VERSION 3.25)
project(build_time LANGUAGES CXX)

if(NOT TARGET tiletune::embedded)
  find_package(tiletune REQUIRED)
endif()

# Add DATABASE winners.jsonl to build from stored winners instead, on any machine.
tiletune_add_kernels(my_kernels WORKLOAD kernels.toml BUDGET 2s)

add_executable(build_time main.cpp)
target_link_libraries(build_time PRIVATE my_kernels ${CMAKE_DL_LIBS})
