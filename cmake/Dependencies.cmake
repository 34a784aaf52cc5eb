# Everything tiletune is built against. The driver, NVRTC and cuBLAS are opened at run time, so CUDA gives headers only.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(CLI11 REQUIRED)

find_path(TILETUNE_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
add_library(tiletune_toml INTERFACE)
target_include_directories(tiletune_toml SYSTEM INTERFACE ${TILETUNE_TOML_INCLUDE_DIR})

find_path(TILETUNE_CUDA_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include REQUIRED)
add_library(tiletune_cuda_headers INTERFACE)
target_include_directories(tiletune_cuda_headers SYSTEM INTERFACE ${TILETUNE_CUDA_INCLUDE_DIR})
