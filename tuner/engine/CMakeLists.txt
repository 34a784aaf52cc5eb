tiletune_library(engine LINKS tiletune_measure tiletune_compile tiletune_db tiletune_kernel_templates tiletune_search
                              fmt::fmt Threads::Threads)
