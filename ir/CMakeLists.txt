circlet_library(ir PUBLIC circlet_support)
circlet_optimize(types/tensor*.cpp)
