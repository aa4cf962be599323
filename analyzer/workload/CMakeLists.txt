add_folder_library(analyzer_workload . analyzer_input)
