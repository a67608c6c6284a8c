#include "tools/value_test_flags.h"

int main(int argc, char** argv) {
  using namespace circlet;
  CommandLine line("value-test",
                   "Checks that two models compute the same, or that one gives stored outputs.\n"
                   "Exits with 0 if they are equal, 1 if they differ, and 2 if they could not be compared.");
  std::string first, second;
  line.argument("A", first, "An ONNX or Circle model");
  line.argument("B", second, "The model that must equal it", false);
  ValueTestFlags flags(line);

  const auto work = [&] {
    Outcome outcome = Outcome::Undecided;
    flags.run(first, second, printing_notices().notify, [&](const ValueTestFlags::Result& result) {
      fmt::print("{}", result.text);
      outcome = result.outcome;
    });
    return static_cast<int>(outcome);
  };
  return line.run(argc, argv, work, static_cast<int>(Outcome::Undecided));
}
