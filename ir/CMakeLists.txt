find_package(fmt REQUIRED)

circlet_library(ir PUBLIC fmt::fmt)
circlet_optimize(tensor*.cpp)
