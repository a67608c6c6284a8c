#include "support/host.h"

#include <algorithm>
#include <thread>

namespace circlet {

int all_cores() { return static_cast<int>(std::max(1U, std::thread::hardware_concurrency())); }

}  // namespace circlet
