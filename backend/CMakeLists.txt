circlet_library(backend PUBLIC circlet_ir PRIVATE circlet_schema)
