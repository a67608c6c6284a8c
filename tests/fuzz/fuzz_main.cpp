// The entry points of libFuzzer, built once for each CIRCLET_FUZZ_FORMAT.
// NOLINTBEGIN(readability-identifier-naming)
#include <algorithm>
#include <functional>

#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"

constexpr circlet::Format format = circlet::Format::CIRCLET_FUZZ_FORMAT;

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

/// A tensor that is too large is an error of the model, as it is without the sanitizer.
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1:max_allocation_size_mb=512"; }

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, room);
  const std::string bytes = circlet::mutated({data, data + size}, format, seed);
  return std::copy_n(bytes.begin(), std::min(bytes.size(), room), data) - data;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  circlet::exercise(bytes, format, std::hash<std::string>()(bytes));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
