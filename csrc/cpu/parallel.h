// Loops on the OpenMP pool, which is torch's own. No result may depend on the number of threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <numeric>

#include "core/clouds.h"

namespace pointops {

// Hands out 0, 1, ... count - 1 to whichever thread asks next.
class Tasks {
 public:
  explicit Tasks(int64_t count) : count_(count) {}
  bool take(int64_t& task) {
    return (task = next_.fetch_add(1, std::memory_order_relaxed)) < count_;
  }

 private:
  const int64_t count_;
  std::atomic<int64_t> next_{0};
};

// Runs worker(tasks) on up to `threads` threads, for work that keeps state between tasks. An
// exception is carried out of the parallel region, where it would end the process.
template <class Worker>
void parallel_workers(int threads, int64_t count, Worker&& worker) {
  Tasks tasks(count);
  if (threads == 1 || count <= 1) return worker(tasks);
  std::exception_ptr error;
#pragma omp parallel num_threads(threads)
  try {
    worker(tasks);
  } catch (...) {
#pragma omp critical
    error = std::current_exception();
  }
  if (error) std::rethrow_exception(error);
}

template <class Body>
void parallel_for(int threads, int64_t count, Body&& body) {
  parallel_workers(threads, count, [&](Tasks& tasks) {
    for (int64_t task; tasks.take(task);) body(task);
  });
}

// A step that visits all of 0..count-1 and spreads every prefix evenly: near count / golden ratio.
inline int64_t scattering_step(int64_t count) {
  int64_t step = int64_t(0.618 * count);
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

// [0, size) in one part per thread, or fewer if a part would be smaller than `grain`.
struct Parts {
  int64_t size, count;

  Parts(int threads, int64_t size, int64_t grain)
      : size(size), count(std::clamp<int64_t>(size / std::max<int64_t>(grain, 1), 1, threads)) {}
  int64_t begin(int64_t part) const { return size * part / count; }
};

// body(part, begin, end)
template <class Body>
void parallel_parts(int threads, const Parts& parts, Body&& body) {
  parallel_for(threads, parts.count,
               [&](int64_t part) { body(part, parts.begin(part), parts.begin(part + 1)); });
}

// A cheap pass over fewer elements than this takes less time than waking a thread.
constexpr int64_t kElementGrain = 8192;

// body(row) for each row of `width` cheap elements.
template <class Body>
void parallel_rows(int threads, int64_t rows, int64_t width, Body&& body) {
  const Parts parts(threads, rows, kElementGrain / std::max<int64_t>(width, 1));
  parallel_parts(threads, parts, [&](int64_t, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

// The share of each cloud that falls to one of `parts` of all rows: body(cloud, begin, end),
// counted within the cloud and divided on multiples of `multiple`. No other part has the same cloud
// + part, so that can number partial sums, which then add up in a fixed order.
template <class Body>
void clouds_in_part(const Clouds& clouds, const Parts& parts, int64_t part, int64_t multiple,
                    Body&& body) {
  const int64_t first = parts.begin(part), last = parts.begin(part + 1);
  if (first == last) return;
  for (int64_t cloud = clouds.cloud_of(first); cloud < clouds.count && clouds.begin(cloud) < last;
       ++cloud) {
    const auto within = [&](int64_t row) {
      return std::min(
          ceil_div(std::max<int64_t>(row - clouds.begin(cloud), 0), multiple) * multiple,
          clouds.size(cloud));
    };
    body(cloud, within(first), within(last));
  }
}

// body(cloud, threads). A cloud with more than half a thread's share of the rows gets every thread
// in turn; the others get one each.
template <class Body>
void parallel_clouds(int threads, const Clouds& clouds, Body&& body) {
  const auto is_large = [&](int64_t cloud) {
    return 2 * threads * clouds.size(cloud) > clouds.rows;
  };
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    if (is_large(cloud)) body(cloud, threads);
  }
  parallel_for(threads, clouds.count, [&](int64_t cloud) {
    if (!is_large(cloud)) body(cloud, 1);
  });
}

}  // namespace pointops
