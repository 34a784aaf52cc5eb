find_package(GTest REQUIRED)
include(GoogleTest)

# tests/ mirrors the source tree. Every folder with a CMakeLists.txt takes part, except whole projects that tests build.
file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(FILTER lists INCLUDE REGEX "/")
list(FILTER lists EXCLUDE REGEX "(^|/)projects/")
if(NOT TILETUNE_BUILD_GPU_TESTS)
  list(FILTER lists EXCLUDE REGEX "(^|/)gpu/")
endif()
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
