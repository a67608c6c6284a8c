#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

namespace circlet::fast {

inline int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

/// Less work than this, in elements, does not repay a task of its own.
inline constexpr int64_t elements_per_task = 1 << 14;

/// Each thread starts on a share of neighbouring tasks, whose data its cache then keeps, and ends by helping others.
class ThreadPool {
 public:
  /// `thread` is below `size()`, and no two tasks have the same one at once. A task must not throw.
  using Task = std::function<void(int64_t index, int64_t thread)>;

  /// The caller counts as one of the threads. There are never more than the machine has cores.
  /// In a thrifty pool no thread spins, and the workers are woken only for long jobs, which saves processor time where
  /// the caller has much to do between jobs.
  explicit ThreadPool(int threads, bool is_thrifty = false);
  ~ThreadPool();

  int64_t size() const { return std::ssize(shares_); }
  /// Runs the tasks 0 to count - 1 in any order, and waits for them.
  void run(int64_t count, const Task& task);
  /// Calls `work` with each index below `count`. If calls throw, it rethrows for the lowest index, as a loop would.
  void for_each(size_t count, const std::function<void(size_t index)>& work);
  /// Covers `count` items of that many elements each with calls of `work(first, last)`.
  void split(int64_t count, int64_t item_size, const std::function<void(int64_t, int64_t)>& work);

 private:
  struct alignas(8) Unclaimed {
    uint32_t first, last;
  };
  struct alignas(64) Share {
    std::atomic<Unclaimed> tasks;

    std::optional<int64_t> claim(bool from_front);
  };

  void serve(int64_t thread);
  void work_off_shares(int64_t thread);

  std::vector<Share> shares_;
  bool is_thrifty_;
  const Task* task_ = nullptr;
  std::atomic<int32_t> unfinished_ = 0, posts_ = 0;
  std::atomic<bool> closing_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace circlet::fast
