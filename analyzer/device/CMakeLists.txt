add_folder_library(analyzer_device . analyzer_support nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
