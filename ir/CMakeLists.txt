circlet_library(ir PUBLIC circlet_support)
circlet_optimize(types/packing.cpp types/tensor*.cpp)
# Every pass spends its time here.
target_compile_options(circlet_ir PRIVATE $<$<CONFIG:Release>:-O2>)
