tiletune_test(refit LINKS tiletune_engine tiletune_measure Eigen3::Eigen)
