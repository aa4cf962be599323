# One library a stage. Each links only the stages before it, so dependencies point one way.
add_folder_library(analyzer_support support proto fmt::fmt)
foreach(stage input workload device search advice report cli)
  add_subdirectory(${stage})
endforeach()
