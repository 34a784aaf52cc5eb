# Through the shared library, as an application sees it.
tiletune_test(runtime_gpu GPU LINKS tiletune::tiletune tiletune_support Eigen3::Eigen Threads::Threads ${CMAKE_DL_LIBS})
