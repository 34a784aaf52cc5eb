# From the ground up: a folder links only to those before it.
foreach(folder process launch compile measure engine runtime workload codegen cli cluster)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
