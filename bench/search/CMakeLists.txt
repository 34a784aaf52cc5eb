tiletune_program(bench_search LINKS tiletune_cli)
add_dependencies(bench_search tiletune-worker)
