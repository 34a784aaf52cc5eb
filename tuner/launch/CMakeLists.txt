tiletune_library(launch LINKS tiletune_plan tiletune_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
