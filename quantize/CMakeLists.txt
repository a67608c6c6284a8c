find_package(nlohmann_json REQUIRED)

circlet_library(quantize PUBLIC circlet_target circlet_compare PRIVATE nlohmann_json::nlohmann_json)
circlet_optimize(calibration/moments.cpp calibration/observers.cpp precision/channels.cpp rotation.cpp
  weights/balance.cpp weights/error_feedback.cpp weights/noise_meter.cpp weights/scales.cpp)
