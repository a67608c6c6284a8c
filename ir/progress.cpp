#include "ir/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>

namespace circlet {
namespace {

constexpr std::chrono::milliseconds repaint_interval{500};

struct ProgressBoard {
  struct Task {
    std::string name;
    uint64_t total, done;
  };
  std::mutex mutex;
  /// By a number that rises, so the outermost comes first.
  std::map<uint64_t, Task> tasks;
  std::atomic<uint64_t> count = 0;
  /// The terminal, while it shows a line of ours.
  std::FILE* painted = nullptr;
};

ProgressBoard board;

/// The cursor goes back to the start, so that other output covers the line.
void paint(std::FILE* terminal, const std::string& line) {
  std::fprintf(terminal, "\r\033[K%s\r", line.c_str());
  std::fflush(terminal);
  board.painted = line.empty() ? nullptr : terminal;
}

void keep_painting(const std::stop_token& stop, std::FILE* terminal) {
  std::condition_variable_any alarm;
  std::unique_lock lock(board.mutex);
  while (!alarm.wait_for(lock, stop, repaint_interval, [&] { return stop.stop_requested(); })) {
    std::string line;
    for (const auto& [number, task] : board.tasks) {
      line += fmt::format("{} {}%  ", task.name, 100 * task.done / std::max<uint64_t>(task.total, 1));
    }
    if (!line.empty()) paint(terminal, line);
  }
}

}  // namespace

Progress::Progress(std::string task, uint64_t total) : number_(board.count++) {
  const std::scoped_lock lock(board.mutex);
  board.tasks[number_] = {std::move(task), total, 0};
}

Progress::~Progress() {
  const std::scoped_lock lock(board.mutex);
  board.tasks.erase(number_);
  if (board.painted) paint(board.painted, "");
}

void Progress::advance(uint64_t amount) const {
  const std::scoped_lock lock(board.mutex);
  board.tasks[number_].done += amount;
}

ProgressDisplay::ProgressDisplay(std::FILE* stream) {
  if (isatty(fileno(stream))) painter_ = std::jthread(keep_painting, stream);
}

}  // namespace circlet
