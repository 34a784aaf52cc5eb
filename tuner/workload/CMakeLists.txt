tiletune_library(workload LINKS tiletune_kernel_templates tiletune_toml fmt::fmt)
