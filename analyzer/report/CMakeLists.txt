add_folder_library(analyzer_report . analyzer_advice)
