#include "tools/progress_display.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>

namespace circlet {

ProgressDisplay::ProgressDisplay(std::FILE* stream) : stream_(stream) {
  if (isatty(fileno(stream))) painter_ = std::jthread([this](const std::stop_token& stop) { keep_painting(stop); });
}

void ProgressDisplay::update(std::string_view task, uint64_t done, uint64_t total) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(tasks_, [&](const auto& entry) { return entry.first == task; });
  if (done < total) {
    tasks_.emplace_back(task, 100 * done / total);
  } else if (is_painted_) {
    paint("");
  }
}

void ProgressDisplay::keep_painting(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds interval{500};
  std::condition_variable_any alarm;
  std::unique_lock lock(mutex_);
  while (!alarm.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    std::string line;
    for (const auto& [task, percent] : tasks_) line += fmt::format("{} {}%  ", task, percent);
    if (!line.empty()) paint(line);
  }
}

/// The cursor goes back to the start, so that other output covers the line.
void ProgressDisplay::paint(const std::string& line) {
  std::fprintf(stream_, "\r\033[K%s\r", line.c_str());
  std::fflush(stream_);
  is_painted_ = !line.empty();
}

}  // namespace circlet
