# The worker's own sources, without those that host_gpu.cpp stands in for.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ${PROJECT_SOURCE_DIR}/tuner/measure/stencil/*.cpp)
foreach(source measure/gemm/checker measure/gemm/reference measure/gpu/arrays measure/worker/buffers launch/call launch/region launch/schedule)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/tuner/${source}.cpp)
endforeach()
tiletune_test(worker_on_host OPTIMISED SOURCES ${sources} LINKS tiletune_problems Eigen3::Eigen)
target_include_directories(test_worker_on_host SYSTEM PRIVATE $<TARGET_PROPERTY:tiletune_launch,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(test_worker_on_host PRIVATE TILETUNE_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
