tiletune_library(measure LINKS tiletune_compile tiletune_launch)

file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/worker/kernels worker/kernels/*)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/worker/kernels/ OUTPUT_VARIABLE kernel_paths)
add_custom_command(
  OUTPUT worker_kernels.inc
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR}/worker/kernels "-DFILES=${kernels}"
          -DOUTPUT=worker_kernels.inc -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  DEPENDS ${kernel_paths} ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  VERBATIM)

# What runs inside the worker process. It is a library so that tests can reach it.
file(GLOB sources CONFIGURE_DEPENDS worker/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
tiletune_library(worker SOURCES ${sources} worker_kernels.inc LINKS tiletune_measure)
target_include_directories(tiletune_worker PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

tiletune_program(tiletune-worker SOURCES worker/main.cpp LINKS tiletune_worker)
