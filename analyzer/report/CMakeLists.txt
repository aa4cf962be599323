add_folder_library(analyzer_report . analyzer_advice nlohmann_json::nlohmann_json)
