#include "ir/error.h"

namespace circlet {

std::string quote(std::string_view text) { return fmt::format(fmt::runtime("{:?}"), text); }

}  // namespace circlet
