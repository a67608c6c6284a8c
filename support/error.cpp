#include "support/error.h"

#include <new>

namespace circlet {

void rethrow_as_error() {
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw OutOfMemory();
  } catch (const std::exception& error) {
    throw InternalError(error.what());
  }
}

void rethrow_in_context(std::string_view context) {
  try {
    rethrow_as_error();
  } catch (Error& error) {
    error.add_context(context);
    throw;
  }
}

std::string quote(std::string_view text) { return fmt::format(fmt::runtime("{:?}"), text); }

}  // namespace circlet
