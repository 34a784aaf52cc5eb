tiletune_library(search LINKS tiletune_support)
target_link_libraries(tiletune_search PRIVATE Eigen3::Eigen)
