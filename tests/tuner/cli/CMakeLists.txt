tiletune_test(cli LINKS tiletune_cli)
add_dependencies(test_cli tiletune)
