# Through the shared library, as an application sees it.
tiletune_test(runtime_gpu GPU LINKS tiletune::tiletune tiletune_launch Eigen3::Eigen)
