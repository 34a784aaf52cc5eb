tiletune_program(tiletune-worker FOLDERS worker LINKS tiletune_compile)
