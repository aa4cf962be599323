add_folder_library(analyzer_cli . analyzer_report CLI11::CLI11)
