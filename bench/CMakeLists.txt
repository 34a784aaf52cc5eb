tiletune_program(bench_runtime SOURCES runtime.cpp LINKS tiletune::tiletune ${CMAKE_DL_LIBS})
add_dependencies(tiletune_examples bench_runtime)
