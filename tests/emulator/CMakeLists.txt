tiletune_library(random_stencil SOURCES random_stencil.cpp random_options.cpp LINKS tiletune_kernel_templates)

# The fibers are x86-64's. A sanitised build leaves them out: it would lose track of their stacks, and emulated
# kernels are sanitised in every build.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}" MATCHES "sanitize")
  message(STATUS "The kernel emulator's tests are left out of this build")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/random_(stencil|options)\\.cpp$")
tiletune_test(emulator OPTIMISED SOURCES ${sources} LINKS tiletune_random_stencil tiletune_sampling tiletune_dispatch Eigen3::Eigen)
target_compile_definitions(test_emulator PRIVATE TILETUNE_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
                                                 TILETUNE_EMULATOR_CACHE="${PROJECT_BINARY_DIR}/emulated_kernels")
# Only the kernels are instrumented. They find the sanitizers' runtime, and the emulator's, in the program.
target_link_options(test_emulator PRIVATE -fsanitize=address,undefined -rdynamic)
