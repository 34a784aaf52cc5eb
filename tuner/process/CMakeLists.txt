tiletune_library(process LINKS tiletune_support Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(tiletune_process PRIVATE TILETUNE_RELEASE="${PROJECT_VERSION}")
