tiletune_library(codegen LINKS tiletune_runtime tiletune_workload fmt::fmt)
