add_folder_library(analyzer_input . analyzer_support PkgConfig::re2 ZLIB::ZLIB nlohmann_json::nlohmann_json)
