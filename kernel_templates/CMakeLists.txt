add_subdirectory(plan)

# NVRTC sees the device code, the worker's too, and the headers that host and device share.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cuh *geometry.hpp *arguments.hpp
     ${PROJECT_SOURCE_DIR}/tuner/measure/*.cuh ${PROJECT_SOURCE_DIR}/tuner/measure/*arguments.hpp)
list(APPEND embedded include/tiletune/enums.hpp support/integers.hpp support/packed_weights.hpp support/types.hpp
     problems/stencil/language/facts.hpp)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded_files.inc
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -DOUTPUT=embedded_files.inc
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  DEPENDS ${embedded_paths} ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/kernel_templates/plan/")
tiletune_library(kernel_templates SOURCES ${sources} embedded_files.inc
                 LINKS tiletune_problems tiletune_plan tiletune_search)
target_include_directories(tiletune_kernel_templates PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Tensor maps are aligned to 128 bytes, and GCC would note that version 4.6 changed how such arguments are passed.
target_compile_options(tiletune_kernel_templates PRIVATE -Wno-psabi)
