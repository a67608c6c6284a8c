circlet_library(ir PUBLIC circlet_support)
circlet_optimize(types/packing.cpp types/tensor*.cpp)
