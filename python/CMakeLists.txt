find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tiletune_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS native.cpp)
tiletune_configure(tiletune_python)
target_link_libraries(tiletune_python PRIVATE tiletune_runtime)
target_link_options(tiletune_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tiletune_python PROPERTIES OUTPUT_NAME _native)

# Side by side, where the extension looks for the worker.
install(TARGETS tiletune_python tiletune tiletune-worker DESTINATION tiletune COMPONENT tiletune_python EXCLUDE_FROM_ALL)
