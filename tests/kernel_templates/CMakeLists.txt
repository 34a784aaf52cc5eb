tiletune_test(kernel_templates FOLDERS . gemm stencil LINKS tiletune_kernel_templates tiletune_compile)
