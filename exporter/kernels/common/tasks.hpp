// Shares a layer's work among DOCTOR_THREADS threads. With one, no thread library is used.
#pragma once

#include "kernels/common/vectors.hpp"

#if DOCTOR_THREADS > 1
#include "kernels/common/thread_pool.hpp"
#endif

namespace {
namespace tuned {

constexpr int THREADS = DOCTOR_THREADS;
// In multiply-adds. For less than this, handing it to another thread takes longer than doing it.
constexpr Size LEAST_TASK = 1 << 16;
// Several, so that a thread that is held up can leave some to the others.
constexpr Size TASKS_A_THREAD = 4;
// What moving one float through memory costs, in multiply-adds.
constexpr Size COST_OF_A_MOVE = 8;

constexpr Size tasks_for(long long work)
{
    return THREADS == 1 ? 1 : std::clamp<long long>(work / LEAST_TASK, 1, THREADS * TASKS_A_THREAD);
}

// Calls body(task, thread) for each task, in any order.
template <Size TASKS, bool IS_SHARED = true, typename Body>
TUNED_INLINE inline void for_tasks(Body body)
{
#if DOCTOR_THREADS > 1
    if constexpr (IS_SHARED && TASKS > 1) {
        const auto call = [](const void *shared, int task, int thread) {
            Body own = *static_cast<const Body *>(shared);
            own(task, thread);
        };
        return pool.run({call, &body, TASKS});
    }
#endif
    ROLLED_FOR (Size task = 0; task < TASKS; ++task)
        body(task, 0);
}

// Calls body(row) for each row. ROW_WORK is what one costs.
template <Size ROWS, long long ROW_WORK, typename Body> TUNED_INLINE inline void for_rows(Body body)
{
    constexpr Size EACH = pieces_of(ROWS, tasks_for(ROWS * ROW_WORK));
    for_tasks<pieces_of(ROWS, EACH)>([=](Size task, int) TUNED_INLINE {
        const Size end = std::min(ROWS, (task + 1) * EACH);
        ROLLED_FOR (Size row = task * EACH; row < end; ++row)
            body(row);
    });
}

} // namespace tuned
} // namespace
