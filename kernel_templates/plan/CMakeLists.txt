tiletune_library(plan LINKS tiletune_support)
