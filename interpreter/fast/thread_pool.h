#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace circlet::fast {

class ThreadPool {
 public:
  /// The caller counts as one of the threads. There are never more than the machine has cores.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  /// Runs `task(0)` to `task(count - 1)` in any order, and waits for them. A task must not throw.
  void run(int64_t count, const std::function<void(int64_t)>& task);

 private:
  void work_while_tasks_wait(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  const std::function<void(int64_t)>* task_ = nullptr;
  int64_t count_ = 0, started_ = 0, done_ = 0;
  bool closing_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace circlet::fast
