circlet_library(interpreter PUBLIC circlet_ir)
