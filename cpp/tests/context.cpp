#include <numeric>
#include <stdexcept>

#include "tests/support.hpp"

namespace malocate {

TEST(Context, RunsEachTaskOnceInLoopAfterLoop) {
  Context context(kThreads);
  for (Index loop = 0; loop < 2000; ++loop) {
    std::vector<int> visits(loop % 9);
    context.for_each(std::ssize(visits), [&](Index task, int) { ++visits[task]; });
    ASSERT_EQ(visits, std::vector<int>(loop % 9, 1));
  }
}

TEST(Context, GivesEachWorkerItsOwnScratchEvenWhenNested) {
  Context context(kThreads);
  std::vector<Index> sums(kThreads);
  context.for_each(50, [&](Index, int outer) {
    context.for_chunks(1001, 100, [&](Index begin, Index end, int inner) {
      EXPECT_EQ(inner, outer);
      sums[inner] += end - begin;
    });
  });
  EXPECT_EQ(std::reduce(sums.begin(), sums.end()), 50 * 1001);
}

TEST(Context, WakesWorkersThatFellAsleep) {
  Context context(2);
  for (int loop = 0; loop < 3; ++loop) {
    std::atomic<int> arrived = 0;
    context.for_each(2, [&](Index, int) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(Context, RethrowsATasksExceptionAndStaysUsable) {
  Context context(kThreads);
  const auto fail_sometimes = [](Index task, int) {
    if (task % 7 == 3) throw std::runtime_error("task failed");
  };
  EXPECT_THROW(context.for_each(100, fail_sometimes), std::runtime_error);
  std::atomic<int> done = 0;
  context.for_each(100, [&](Index, int) { ++done; });
  EXPECT_EQ(done, 100);
}

}  // namespace malocate
