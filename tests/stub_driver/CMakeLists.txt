# A program that links it gets it in place of the driver. Its folder is its own, so that no other finds it by accident.
add_library(tiletune_stub_driver SHARED stub_driver.cpp)
tiletune_configure(tiletune_stub_driver)
target_link_libraries(tiletune_stub_driver PRIVATE tiletune_plan tiletune_cuda_headers)
set_target_properties(tiletune_stub_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
