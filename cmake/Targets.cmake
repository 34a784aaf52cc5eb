# How the project's own libraries, programs and tests are declared. Each takes the .cpp files of its folder.

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# tiletune_configure(TARGET): the language, include roots and warnings that every target shares.
function(tiletune_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  # The host evaluator must round exactly as the kernels do, so nothing is contracted behind its back.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                                           -Werror=switch)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON
                                             CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(TILETUNE_WARNINGS_AS_ERRORS AND NOT CMAKE_CURRENT_SOURCE_DIR MATCHES "^${PROJECT_SOURCE_DIR}/tests")
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# The .cpp files in FOLDERS (by default the current one), or exactly SOURCES.
macro(tiletune_collect_sources)
  cmake_parse_arguments(arg "GPU;OPTIMISED" "" "FOLDERS;SOURCES;LINKS" ${ARGN})
  if(NOT arg_FOLDERS AND NOT arg_SOURCES)
    set(arg_FOLDERS .)
  endif()
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  if(arg_FOLDERS)
    file(GLOB found CONFIGURE_DEPENDS ${arg_FOLDERS})
    list(APPEND arg_SOURCES ${found})
  endif()
endmacro()

# tiletune_library(NAME [FOLDERS ...] [SOURCES ...] [LINKS ...]) makes the static library tiletune_NAME.
function(tiletune_library name)
  tiletune_collect_sources(${ARGN})
  add_library(tiletune_${name} STATIC ${arg_SOURCES})
  tiletune_configure(tiletune_${name})
  target_link_libraries(tiletune_${name} PUBLIC ${arg_LINKS})
endfunction()

# tiletune_program(NAME [FOLDERS ...] [SOURCES ...] [LINKS ...])
function(tiletune_program name)
  tiletune_collect_sources(${ARGN})
  add_executable(${name} ${arg_SOURCES})
  tiletune_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LINKS})
endfunction()

# tiletune_test(NAME [GPU] [OPTIMISED] [FOLDERS ...] [SOURCES ...] [LINKS ...]) makes the GoogleTest program test_NAME.
# Most tests' own code takes far longer to optimise than to run.
function(tiletune_test name)
  tiletune_program(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE GTest::gtest_main GTest::gmock)
  target_compile_definitions(test_${name} PRIVATE TILETUNE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  if(NOT OPTIMISED IN_LIST ARGN)
    target_compile_options(test_${name} PRIVATE -O0)
  endif()
  set(label host)
  if(GPU IN_LIST ARGN)
    set(label gpu)
  endif()
  gtest_discover_tests(test_${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${label})
endfunction()
