find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

circlet_library(ir PUBLIC fmt::fmt Threads::Threads)
circlet_optimize(tensor*.cpp)
