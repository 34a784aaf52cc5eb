tiletune_test(workload LINKS tiletune_workload)

# A libFuzzer target, for the preset `fuzz`.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  tiletune_program(fuzz_workload FOLDERS fuzz LINKS tiletune_workload)
  target_link_options(fuzz_workload PRIVATE -fsanitize=fuzzer)
endif()
