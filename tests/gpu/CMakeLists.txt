tiletune_test(gpu GPU OPTIMISED LINKS tiletune_worker tiletune_dispatch tiletune_sampling tiletune_random_stencil Eigen3::Eigen)
add_dependencies(test_gpu tiletune-worker)
