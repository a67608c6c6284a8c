#pragma once

#include <csignal>

namespace circlet {

/// Makes the signals that end a program first remove the file that it is writing, and makes passing `ulimit -f` an
/// error of the write. A signal that the program was started to ignore stays ignored.
void handle_signals();

/// Names such a file. Null takes back the last name.
void remove_on_signal(const char* path);

/// While it lives, a reader of our messages that stops early, such as `head`, does not end the program.
class BrokenPipesIgnored {
 public:
  ~BrokenPipesIgnored() { std::signal(SIGPIPE, earlier_); }

 private:
  void (*earlier_)(int) = std::signal(SIGPIPE, SIG_IGN);
};

}  // namespace circlet
