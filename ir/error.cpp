#include "ir/error.h"

#include <new>

namespace circlet {

void rethrow_in_context(std::string_view context) {
  try {
    throw;
  } catch (Error& error) {
    error.add_context(context);
    throw;
  } catch (const std::bad_alloc&) {
    fail("{}: there is not enough memory", context);
  } catch (const std::exception& error) {
    fail("{}: internal error: {}", context, error.what());
  }
}

std::string quote(std::string_view text) { return fmt::format(fmt::runtime("{:?}"), text); }

}  // namespace circlet
