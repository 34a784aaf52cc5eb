tiletune_test(kernel_templates FOLDERS . gemm LINKS tiletune_kernel_templates tiletune_compile)
