#include "core/context.hpp"

#include <chrono>
#include <utility>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#endif

namespace malocate {
namespace {

// Waking a sleeping thread costs about this much, so shorter waits are spent awake.
constexpr auto kSpin = std::chrono::microseconds(100);

// The worker whose task this thread is running, if any.
thread_local int current_worker = -1;

template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

// Linux often queues a new thread behind its busy parent, where it waits milliseconds for the load
// balancer while other processors idle. Barring the parent's for a moment moves it at once.
void move_off_this_processor([[maybe_unused]] std::thread& thread) {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

}  // namespace

Context::Context(int threads, Observer observer)
    : threads_(std::max(threads, 1)), observer_(std::move(observer)) {}

Context::~Context() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (auto& worker : workers_) worker.join();
}

void Context::run(Index tasks, const void* body, Invoke invoke) {
  if (tasks <= 1 || threads_ == 1 || current_worker >= 0) {
    const int worker = std::clamp(current_worker, 0, threads_ - 1);
    for (Index task = 0; task < tasks; ++task) invoke(body, task, worker);
    return;
  }
  while (std::ssize(workers_) + 1 < std::min<Index>(threads_, tasks)) {
    workers_.emplace_back([this, worker = static_cast<int>(workers_.size()) + 1] {
      while (wait_for_tasks()) run_claimed_tasks(worker);
    });
    move_off_this_processor(workers_.back());
  }
  body_ = body;
  invoke_ = invoke;
  first_ticket_ = issued_;
  {
    const std::lock_guard lock(mutex_);
    issued_ += tasks;
  }
  wake_.notify_all();
  run_claimed_tasks(0);

  const auto all_finished = [this] { return finished_ == issued_; };
  while (!spin_until(all_finished)) std::this_thread::yield();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Context::run_claimed_tasks(int worker) {
  current_worker = worker;
  for (Index ticket = claimed_; ticket < issued_;) {
    if (!claimed_.compare_exchange_weak(ticket, ticket + 1)) continue;
    try {
      invoke_(body_, ticket - first_ticket_, worker);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
    }
    ++finished_;
    ticket = claimed_;
  }
  current_worker = -1;
}

bool Context::wait_for_tasks() {
  const auto called = [this] { return claimed_ < issued_ || closing_; };
  if (!spin_until(called)) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, called);
  }
  return !closing_;
}

}  // namespace malocate
