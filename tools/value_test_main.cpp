#include "report/commands.h"
#include "report/json.h"
#include "report/text.h"
#include "tools/command_line.h"

int main(int argc, char** argv) {
  using namespace circlet;
  driver::ValueTestRequest request;
  std::string candidate;
  const CommandLine line{.program = "value-test",
                         .description =
                             "Checks that two models compute the same, or that one gives stored outputs.\n"
                             "Exits with 0 if they are equal, 1 if they differ, and 2 if they could not be compared.",
                         .arguments = {{"A", &request.reference.name, "The reference: an ONNX or Circle model"},
                                       {"B", &candidate, "The candidate, which must equal it", false}},
                         .options = option_table(request.options),
                         .failure_status = static_cast<int>(Outcome::Undecided)};
  return line.run(argc, argv, [&](const Host& host) {
    if (!candidate.empty()) request.candidate = candidate;
    std::FILE* const stream = result_stream({request.options.report});
    Outcome outcome = Outcome::Undecided;
    value_test_and_report(request, host, [&](const driver::ValueTestResult& result) {
      print_result((request.options.json ? value_test_json : value_test_text)(result.report, result.scores), stream);
      outcome = result.report.outcome();
    });
    return static_cast<int>(outcome);
  });
}
