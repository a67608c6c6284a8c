#pragma once

#include "ir/model.h"
#include "report/html/html.h"

namespace circlet {

/// Two columns under their headings, or one above the other in a narrow window.
Html side_by_side(const Html& before, const Html& after);

/// The model statistics, the operator counts, and the inputs and outputs of both.
Html compared_statistics(const Model& before, const Model& after);
/// The operators of both main graphs in their order, with each repeated layer once.
Html compared_outlines(const Model& before, const Model& after);

}  // namespace circlet
