#include "tools/signals.h"

#include <unistd.h>

#include <atomic>

namespace circlet {
namespace {

/// A config waits for its model, so there are at most two.
std::atomic<const char*> unfinished_file, waiting_file;

void remove_and_die(int signal) {
  if (const char* path = unfinished_file) unlink(path);
  if (const char* path = waiting_file) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void handle_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    if (std::signal(signal, remove_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

void remove_on_signal(const char* path) {
  if (path) waiting_file = unfinished_file.load();
  unfinished_file = path ? path : waiting_file.exchange(nullptr);
}

}  // namespace circlet
