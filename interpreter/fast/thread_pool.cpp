#include "interpreter/fast/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

namespace circlet::fast {
namespace {

/// The next operator usually comes sooner than a sleeping thread would wake, so a worker stays up this long.
constexpr std::chrono::microseconds spin_time{500};
/// To wake a thread and to move data into its cache costs a few percent of this.
constexpr std::chrono::microseconds long_job{1000};

}  // namespace

ThreadPool::ThreadPool(int threads, bool is_thrifty)
    : shares_(std::max<int64_t>(std::min<int64_t>(threads, std::thread::hardware_concurrency()), 1)),
      is_thrifty_(is_thrifty) {
  for (int64_t thread = 1; thread < size(); ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  closing_ = true;
  ++posts_;
  posts_.notify_all();
}

void ThreadPool::run(int64_t count, const Task& task) {
  bool is_shared = size() > 1 && count > 1 && std::in_range<int32_t>(count);
  int64_t done = 0;
  if (is_shared && is_thrifty_) {
    const auto start = std::chrono::steady_clock::now();
    task(done++, 0);
    is_shared = (std::chrono::steady_clock::now() - start) * (count - done) > long_job;
  }
  if (!is_shared) {
    while (done < count) task(done++, 0);
    return;
  }
  task_ = &task;
  unfinished_ = static_cast<int32_t>(count - done);
  const auto border = [&](int64_t thread) { return static_cast<uint32_t>(done + (count - done) * thread / size()); };
  for (int64_t thread = 0; thread < size(); ++thread) shares_[thread].tasks = {border(thread), border(thread + 1)};
  ++posts_;
  posts_.notify_all();
  work_off_shares(0);
  while (const int32_t left = unfinished_) is_thrifty_ ? unfinished_.wait(left) : std::this_thread::yield();
}

void ThreadPool::for_each(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::exception_ptr> errors(count);
  run(std::ssize(errors), [&](int64_t index, int64_t) {
    try {
      work(index);
    } catch (...) {
      errors[index] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors)
    if (error) std::rethrow_exception(error);
}

void ThreadPool::split(int64_t count, int64_t item_size, const std::function<void(int64_t, int64_t)>& work) {
  const int64_t grain = parts_of(elements_per_task, std::max<int64_t>(item_size, 1));
  run(parts_of(count, grain), [&](int64_t task, int64_t) { work(task * grain, std::min(count, (task + 1) * grain)); });
}

std::optional<int64_t> ThreadPool::Share::claim(bool from_front) {
  for (Unclaimed left = tasks; left.first < left.last;) {
    const Unclaimed rest = from_front ? Unclaimed{left.first + 1, left.last} : Unclaimed{left.first, left.last - 1};
    if (tasks.compare_exchange_weak(left, rest)) return from_front ? left.first : rest.last;
  }
  return std::nullopt;
}

void ThreadPool::serve(int64_t thread) {
  for (int32_t seen = posts_; !closing_; seen = posts_) {
    work_off_shares(thread);
    const auto spin_deadline = std::chrono::steady_clock::now() + spin_time;
    while (!is_thrifty_ && posts_ == seen && std::chrono::steady_clock::now() < spin_deadline)
      std::this_thread::yield();
    posts_.wait(seen);
  }
}

void ThreadPool::work_off_shares(int64_t thread) {
  // `run` cannot return while a claimed task is unreported, so `task_` is that task's.
  int32_t finished = 0;
  for (int64_t i = 0; i < size(); ++i) {
    Share& share = shares_[(thread + i) % size()];
    for (; const std::optional<int64_t> index = share.claim(i == 0); ++finished) (*task_)(*index, thread);
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished && is_thrifty_) unfinished_.notify_one();
}

}  // namespace circlet::fast
