# Another project's use of tiletune: installed, or with TILETUNE_URL as a subproject. It expects examples/ beside it.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(TILETUNE_URL)
  include(FetchContent)
  FetchContent_Declare(tiletune GIT_REPOSITORY ${TILETUNE_URL} GIT_TAG ${TILETUNE_COMMIT})
  FetchContent_MakeAvailable(tiletune)
else()
  find_package(tiletune 0.1 REQUIRED)
endif()

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)
include_directories(../examples)
link_libraries(${CMAKE_DL_LIBS})

tiletune_add_kernels(my_kernels WORKLOAD kernels.toml DATABASE winners.jsonl TARGETS h100 t4 BUDGET 1s)
tiletune_add_kernels(measured_kernels WORKLOAD kernels.toml DATABASE winners.jsonl REQUIRE_MEASURED)
set_target_properties(measured_kernels PROPERTIES EXCLUDE_FROM_ALL ON)

add_executable(uses_kernels uses_kernels.cpp)
target_link_libraries(uses_kernels PRIVATE my_kernels)

add_executable(uses_runtime uses_runtime.cpp)
target_link_libraries(uses_runtime PRIVATE tiletune::tiletune)

add_executable(uses_c_api ../examples/blur.c)
target_link_libraries(uses_c_api PRIVATE tiletune::tiletune)
