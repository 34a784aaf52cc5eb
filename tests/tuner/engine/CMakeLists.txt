tiletune_test(engine LINKS tiletune_cluster)
add_dependencies(test_engine tiletune-worker)
