#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// Does what --input_type and --output_type ask. After --quantize, each port has by default the type next to it.
bool set_port_types(Model& model, PassContext& context);

}  // namespace circlet
