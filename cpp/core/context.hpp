#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/types.hpp"

namespace malocate {

// What one call into the core runs with: its threads, and the way back to its caller.
//
// The threads start on first use and end with the call. No state outlives it, so a forked child
// and concurrent callers need no special care.
class Context {
 public:
  // Receives the share of the work done, and throws to interrupt it.
  using Observer = std::function<void(double)>;

  explicit Context(int threads = 1, Observer observer = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int threads() const { return threads_; }

  // Reports progress in [0, 1], or only lets the caller interrupt. Not for use inside a task.
  void checkpoint(double done = 0) const {
    if (observer_) observer_(done);
  }

  // Runs body(task, worker) for each task in [0, tasks); worker < threads() indexes scratch space.
  // Results do not depend on the thread count as long as the split into tasks does not, and
  // partial results are reduced in task order. A nested call runs inline, with its caller's worker.
  template <class Body>
  void for_each(Index tasks, const Body& body) {
    run(tasks, &body, [](const void* erased, Index task, int worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

  // Runs body(begin, end, worker) over [0, size) in chunks of `grain`.
  template <class Body>
  void for_chunks(Index size, Index grain, const Body& body) {
    for_each(ceil_div(size, grain), [&](Index chunk, int worker) {
      body(chunk * grain, std::min(size, (chunk + 1) * grain), worker);
    });
  }

 private:
  using Invoke = void (*)(const void*, Index, int);

  void run(Index tasks, const void* body, Invoke invoke);
  void run_claimed_tasks(int worker);
  bool wait_for_tasks();

  const int threads_;
  const Observer observer_;
  std::vector<std::thread> workers_;

  // Tasks are tickets that only ever count up, so a late worker cannot claim one of an old loop.
  alignas(64) std::atomic<Index> claimed_{0};
  std::atomic<Index> issued_{0};
  std::atomic<bool> closing_{false};
  alignas(64) std::atomic<Index> finished_{0};
  Index first_ticket_ = 0;
  const void* body_ = nullptr;
  Invoke invoke_ = nullptr;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
};

}  // namespace malocate
