#include "ir/analysis/symbolic_count.h"

#include "ir/metadata/dim_names.h"

namespace circlet {

void SymbolicCount::add(const std::function<Dim()>& term) {
  const std::optional<std::string> failure = try_input([&] {
    const Dim sum = counted_ + term();
    require(sum.is_static() || is_named(sum), "dimensions are dynamic");
    counted_ = sum;
  });
  if (failure) mark_inexact(*failure);
}

void SymbolicCount::mark_inexact(std::string reason) {
  if (is_exact()) why_unknown_ = std::move(reason);
}

std::string to_string(const SymbolicCount& count) {
  const Dim& counted = count.counted();
  std::string text = counted.is_static() ? with_commas(counted.value()) : to_string(counted);
  if (count.is_exact()) return text;
  return fmt::format("{}: {}", counted == 0 ? "unknown" : "at least " + text, count.why_unknown());
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (int64_t at = std::ssize(text) - 3; at > (number < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

}  // namespace circlet
