circlet_library(target PUBLIC circlet_ir)
