circlet_library(compare PUBLIC circlet_data circlet_interpreter)
circlet_optimize(metrics/metrics.cpp metrics/signal_to_noise.cpp quantized/*_meter.cpp matching/value_matching.cpp
  metrics/error_bound.cpp matching/layout_mapping.cpp inputs/input_generator.cpp)
