tiletune_program(bench_runtime SOURCES runtime.cpp LINKS tiletune::tiletune ${CMAKE_DL_LIBS})
tiletune_program(bench_database_lookup SOURCES database_lookup.cpp LINKS tiletune_db)
add_dependencies(tiletune_examples bench_runtime bench_database_lookup)
add_subdirectory(search)
