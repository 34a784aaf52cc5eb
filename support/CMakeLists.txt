tiletune_library(support)
