#include "interpreter/fast/thread_pool.h"

#include <algorithm>

namespace circlet::fast {

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < std::min<int64_t>(threads, std::thread::hardware_concurrency()); ++i) {
    workers_.emplace_back([this] {
      for (std::unique_lock lock(mutex_); !closing_; work_while_tasks_wait(lock)) {
        posted_.wait(lock, [&] { return closing_ || started_ < count_; });
      }
    });
  }
}

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  posted_.notify_all();
}

void ThreadPool::run(int64_t count, const std::function<void(int64_t)>& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  started_ = done_ = 0;
  if (count > 1) posted_.notify_all();
  work_while_tasks_wait(lock);
  finished_.wait(lock, [&] { return done_ == count_; });
}

void ThreadPool::work_while_tasks_wait(std::unique_lock<std::mutex>& lock) {
  while (started_ < count_) {
    const int64_t index = started_++;
    lock.unlock();
    (*task_)(index);
    lock.lock();
    if (++done_ == count_) finished_.notify_one();
  }
}

}  // namespace circlet::fast
