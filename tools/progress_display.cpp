#include "tools/progress_display.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>

namespace circlet {

ProgressDisplay::ProgressDisplay(std::FILE* stream) : stream_(stream) {
  if (isatty(fileno(stream))) painter_ = std::jthread([this](const std::stop_token& stop) { keep_painting(stop); });
}

void ProgressDisplay::update(std::string_view task, uint64_t done, uint64_t total) {
  const std::scoped_lock lock(mutex_);
  auto known = std::ranges::find(tasks_, task, &Task::name);
  if (done < total) {
    if (known == tasks_.end()) known = tasks_.insert(known, {std::string(task), Clock::now()});
    known->share = static_cast<double>(done) / static_cast<double>(total);
    return;
  }
  if (known != tasks_.end()) tasks_.erase(known);
  if (is_painted_) paint("");
}

std::string ProgressDisplay::line() const {
  constexpr size_t width = 20;
  std::string stages;
  for (const Task& task : tasks_) stages += (stages.empty() ? "" : ": ") + task.name;
  const double share = tasks_.front().share;
  const double seconds = std::chrono::duration<double>(Clock::now() - tasks_.front().start).count();
  const std::string left = share > 0 ? fmt::format(", {:.0f} s left", std::ceil(seconds * (1 - share) / share)) : "";
  return fmt::format("[{:<{}}] {} {:.0f} %{}", std::string(static_cast<size_t>(share * width), '#'), width, stages,
                     std::floor(100 * share), left);
}

void ProgressDisplay::keep_painting(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds interval{500};
  std::condition_variable_any alarm;
  std::unique_lock lock(mutex_);
  while (!alarm.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    if (!tasks_.empty()) paint(line());
  }
}

/// The cursor goes back to the start, so that other output covers the line.
void ProgressDisplay::paint(const std::string& line) {
  std::fprintf(stream_, "\r\033[K%s\r", line.c_str());
  std::fflush(stream_);
  is_painted_ = !line.empty();
}

}  // namespace circlet
