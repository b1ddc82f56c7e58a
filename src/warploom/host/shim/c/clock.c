// Stands in for the C library's clocks, sleeps and timed waits. clock.py is the other end.
//
// The program's clocks lag behind the real ones by the time for which the simulator has paused them, so absolute
// deadlines are moved by as much. A sleep, or a wait that times out, is reported to the simulator when it ends.
// So is the time that a thread spends spinning on the clock, since it may be polling memory until a deadline.
#include "shim.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/time.h>

#define FAR_SECONDS INT64_C(4000000000)  // a deadline past this means never

enum {
    TIMER_SLACK = 50000,  // by which Linux lengthens a sleep
    LONGEST_PART = 500 * MILLISECOND,  // of a sleep while work is queued: a longer silence would look like polling
    SHORTEST_WAIT = 10 * MILLISECOND,  // locks such as Python's time out sooner than this, to take turns
    SPIN_READINGS = 256,  // of a clock, with no call or sleep between them, show that a thread spins
};

static struct shared_clock unshared, *shared = &unshared;
static __thread struct { clockid_t clock; int64_t time; } last_reading;
static __thread struct { int64_t readings, reported_until; } spin;

static bool is_usual(const struct timespec *time) {
    return time && time->tv_sec >= 0 && time->tv_sec < FAR_SECONDS && time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}
static bool is_wall_clock(clockid_t clock) {
    return clock >= 0 && clock <= CLOCK_TAI && clock != CLOCK_PROCESS_CPUTIME_ID && clock != CLOCK_THREAD_CPUTIME_ID;
}

static int read_real(clockid_t clock, struct timespec *time) { return NEXT(clock_gettime)(clock, (long)time, 0, 0, 0, 0); }

static int64_t lag(void) {
    int64_t state = shared->state;
    struct timespec real;
    return state >= 0 ? state : (read_real(CLOCK_MONOTONIC, &real), nanoseconds(&real) + state);
}

void share_clock(struct shared_clock *page) { shared = page; }

// A forked child keeps the lag that it was born with.
void unshare_clock(void) { unshared.state = lag(), shared = &unshared; }

static int64_t now_on(clockid_t clock) {
    struct timespec time = {0};
    read_real(clock, &time);
    return nanoseconds(&time) - lag();
}

void end_spin(void) { spin.readings = 0; }

// Reports each millisecond of a spin, for as long as the devices have work that the thread could be polling for.
static void note_reading(void) {
    if (shared == &unshared || ++spin.readings < SPIN_READINGS) return;
    if (spin.readings == SPIN_READINGS) spin.reported_until = is_service_thread() ? INT64_MAX : now_on(CLOCK_MONOTONIC);
    if (spin.reported_until == INT64_MAX) return;
    int64_t now = now_on(CLOCK_MONOTONIC), length = now - spin.reported_until;
    if (length < MILLISECOND) return;
    spin.reported_until = INT64_MAX;
    if (report_time(SPIN, length)) spin.reported_until = now;
}

// A pause is published a moment after it begins, so the clock is also kept from going back.
static int read_clock(clockid_t clock, struct timespec *time) {
    static _Atomic int64_t latest[CLOCK_TAI + 1];
    if (is_wall_clock(clock)) note_reading();
    if (read_real(clock, time)) return -1;
    if (!is_wall_clock(clock)) return 0;
    if (shared->state) {
        int64_t now = nanoseconds(time) - lag(), before = latest[clock];
        while (now > before && !atomic_compare_exchange_weak(&latest[clock], &before, now)) {}
        *time = timespec_of(now > before ? now : before);
    }
    last_reading.clock = clock, last_reading.time = nanoseconds(time);
    return 0;
}

STAND_IN(int, clock_gettime, clockid_t clock, struct timespec *time) { return read_clock(clock, time); }

STAND_IN(int, timespec_get, struct timespec *time, int base) {
    return base == TIME_UTC ? (read_clock(CLOCK_REALTIME, time), base) : NEXT(timespec_get)((long)time, base, 0, 0, 0, 0);
}

STAND_IN(int, gettimeofday, struct timeval *time, void *zone) {
    struct timespec now;
    int result = zone ? NEXT(gettimeofday)((long)time, (long)zone, 0, 0, 0, 0) : 0;
    if (time && !read_clock(CLOCK_REALTIME, &now)) *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return result;
}

STAND_IN(time_t, time, time_t *result) {
    struct timespec now;
    read_clock(CLOCK_REALTIME_COARSE, &now);
    return result ? *result = now.tv_sec : now.tv_sec;
}

struct wait {
    clockid_t clock;
    int64_t deadline, length;  // the length is 0 once it has been reported
    struct timespec real_deadline;
};

// A program adds a length to its last reading of the clock. That length, unlike the time left, is the same in every run.
static struct wait wait_until(clockid_t clock, const struct timespec *deadline) {
    int64_t end = nanoseconds(deadline), start = last_reading.time && last_reading.clock == clock ? last_reading.time : now_on(clock);
    return (struct wait){clock, end, end - start};
}

// While the clock is paused the deadline comes no nearer, so it is not looked at too often.
static const struct timespec *real_deadline(struct wait *wait) {
    wait->real_deadline = timespec_of(wait->deadline + lag() + (shared->state < 0 && wait->length > 0 ? MILLISECOND : 0));
    return &wait->real_deadline;
}

static bool is_early(const struct wait *wait) { return shared->state && now_on(wait->clock) < wait->deadline; }

// Returns whether the devices still have work.
static bool report(int64_t length) {
    if (shared == &unshared || length <= 0) return false;
    end_spin();
    if (!is_service_thread()) return report_time(SLEEP, length + TIMER_SLACK);
    shared->host_functions_slept += length + TIMER_SLACK;
    return false;
}

static void report_wait(struct wait *wait) {
    report(wait->length);
    last_reading.clock = wait->clock, last_reading.time = wait->deadline, wait->length = 0;
}

// Gives 0, or an error's number.
static int sleep_through(struct wait whole) {
    struct wait part = {whole.clock, whole.deadline - whole.length};
    for (bool has_work = shared != &unshared; part.deadline < whole.deadline; has_work = report(part.length)) {
        int64_t left = whole.deadline - part.deadline;
        part.length = has_work && left > LONGEST_PART ? LONGEST_PART : left;
        part.deadline += part.length;
        int error;
        do error = NEXT(clock_nanosleep)(part.clock, TIMER_ABSTIME, (long)real_deadline(&part), 0, 0, 0);
        while (!error && is_early(&part));
        if (error) return report(part.length - (part.deadline - now_on(part.clock))), error;
    }
    last_reading.clock = whole.clock, last_reading.time = whole.deadline;
    return 0;
}

static int sleep_on(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    if (!is_wall_clock(clock) || !is_usual(time) || !nanoseconds(time))
        return NEXT(clock_nanosleep)(clock, flags, (long)time, (long)left, 0, 0);
    if (flags & TIMER_ABSTIME) return sleep_through(wait_until(clock, time));
    struct wait wait = {CLOCK_MONOTONIC, now_on(CLOCK_MONOTONIC) + nanoseconds(time), nanoseconds(time)};
    int error = sleep_through(wait);
    int64_t unslept = wait.deadline - now_on(CLOCK_MONOTONIC);
    if (error && left) *left = timespec_of(unslept > 0 ? unslept : 0);
    return error;
}

static int sleep_for(const struct timespec *length, struct timespec *left) {
    int error = sleep_on(CLOCK_MONOTONIC, 0, length, left);
    return error ? errno = error, -1 : 0;
}

STAND_IN(int, clock_nanosleep, clockid_t clock, int flags, const struct timespec *time, struct timespec *left) { return sleep_on(clock, flags, time, left); }

STAND_IN(int, nanosleep, const struct timespec *length, struct timespec *left) { return sleep_for(length, left); }

STAND_IN(int, thrd_sleep, const struct timespec *length, struct timespec *left) { return !sleep_for(length, left) ? 0 : errno == EINTR ? -1 : -2; }

STAND_IN(int, usleep, unsigned microseconds) { return sleep_for(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL); }

STAND_IN(unsigned, sleep, unsigned seconds) {
    struct timespec left = {seconds};
    return sleep_for(&left, &left) ? left.tv_sec : 0;
}

// Waits for files, which return 0 when a length of time has passed.
#define FOR_A_TIME(name, length)                                       \
    WITH_ANY_ARGUMENTS(name) {                                         \
        int64_t asked = length, result = NEXT(name)(a, b, c, d, e, f); \
        if (!result) report(asked);                                    \
        return result;                                                 \
    }
#define TIMESPEC(word) (is_usual((void *)word) ? nanoseconds((void *)word) : 0)
FOR_A_TIME(poll, (int64_t)(int)c * MILLISECOND)
FOR_A_TIME(ppoll, TIMESPEC(c))
FOR_A_TIME(epoll_wait, (int64_t)(int)d * MILLISECOND)
FOR_A_TIME(epoll_pwait, (int64_t)(int)d * MILLISECOND)
FOR_A_TIME(select, e ? ((struct timeval *)e)->tv_sec % FAR_SECONDS * SECOND + ((struct timeval *)e)->tv_usec * 1000 : 0)
FOR_A_TIME(pselect, TIMESPEC(e))

// After a timeout. Once the wait has been reported it is tried once more, since a host function may have ended it.
static bool should_retry(struct wait *wait) {
    if (wait->length < SHORTEST_WAIT) return false;
    if (!is_early(wait)) report_wait(wait);
    return true;
}

#define RETRYING(call, clock, deadline)                                                               \
    if (!is_usual((void *)deadline) || !is_wall_clock(clock)) return call;                            \
    for (struct wait wait = wait_until(clock, (void *)deadline);;) {                                  \
        deadline = (long)real_deadline(&wait);                                                        \
        long result = call;                                                                           \
        if ((result == -1 ? errno : result) != ETIMEDOUT || !should_retry(&wait)) return result;      \
    }

// Waits that fail with ETIMEDOUT at a deadline.
#define UNTIL(name, clock, deadline) WITH_ANY_ARGUMENTS(name) { RETRYING(NEXT(name)(a, b, c, d, e, f), (clockid_t)clock, deadline) }
UNTIL(sem_timedwait, CLOCK_REALTIME, b)
UNTIL(sem_clockwait, b, c)
UNTIL(pthread_mutex_timedlock, CLOCK_REALTIME, b)
UNTIL(pthread_mutex_clocklock, b, c)
UNTIL(pthread_rwlock_timedrdlock, CLOCK_REALTIME, b)
UNTIL(pthread_rwlock_timedwrlock, CLOCK_REALTIME, b)
UNTIL(pthread_rwlock_clockrdlock, b, c)
UNTIL(pthread_rwlock_clockwrlock, b, c)
UNTIL(pthread_timedjoin_np, CLOCK_REALTIME, c)
UNTIL(pthread_clockjoin_np, c, d)
UNTIL(mtx_timedlock, CLOCK_REALTIME, b)
UNTIL(cnd_timedwait, CLOCK_REALTIME, c)
UNTIL(mq_timedsend, CLOCK_REALTIME, e)
UNTIL(mq_timedreceive, CLOCK_REALTIME, e)

// C++'s futures and semaphores, and Rust's locks, wait on a futex themselves.
STAND_IN(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
    if (number != SYS_futex || ((int)b & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
        return programs_call(number, a, b, c, d, e, f);
    RETRYING(programs_call(number, a, b, c, d, e, f), b & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, d)
}

// A second try could miss a signal, so an early timeout becomes a spurious wakeup. So does a timeout during
// whose report a host function ran, since that may have signalled the condition. It may also need the mutex.
static int after_condition(int result, struct wait *wait, long mutex) {
    if (result != ETIMEDOUT || wait->length < SHORTEST_WAIT || shared == &unshared) return result;
    if (is_early(wait)) return 0;
    uint64_t earlier_callbacks = callback_count;
    pthread_mutex_unlock((void *)mutex), report_wait(wait);
    return pthread_mutex_lock((void *)mutex) ?: callback_count == earlier_callbacks ? ETIMEDOUT : 0;
}

WITH_ANY_ARGUMENTS(pthread_cond_clockwait) {
    if (!is_usual((void *)d)) return NEXT(pthread_cond_clockwait)(a, b, c, d, e, f);
    struct wait wait = wait_until(c, (void *)d);
    return after_condition(NEXT(pthread_cond_clockwait)(a, b, c, (long)real_deadline(&wait), e, f), &wait, b);
}

WITH_ANY_ARGUMENTS(pthread_cond_timedwait) {
    any_function next = NEXT(pthread_cond_timedwait, "GLIBC_2.3.2");
    if (!is_usual((void *)c)) return next(a, b, c, d, e, f);
    // A condition does not tell its clock, but no machine has been up for thirty years.
    struct wait wait = wait_until(((struct timespec *)c)->tv_sec > SECOND ? CLOCK_REALTIME : CLOCK_MONOTONIC, (void *)c);
    return after_condition(next(a, b, (long)real_deadline(&wait), d, e, f), &wait, b);
}

// A timer's first expiry may be absolute. Both kinds of timer have the same flag for that.
static int set_timer(any_function next, long timer, int flags, const struct itimerspec *asked, long old) {
    if (!(flags & TIMER_ABSTIME && asked && is_usual(&asked->it_value) && nanoseconds(&asked->it_value)))
        return next(timer, flags, (long)asked, old, 0, 0);
    struct itimerspec moved = {asked->it_interval, timespec_of(nanoseconds(&asked->it_value) + lag())};
    return next(timer, flags, (long)&moved, old, 0, 0);
}

WITH_ANY_ARGUMENTS(timerfd_settime) { return set_timer(NEXT(timerfd_settime), a, b, (void *)c, d); }
WITH_ANY_ARGUMENTS(timer_settime) { return set_timer(NEXT(timer_settime, "GLIBC_2.3.3"), a, b, (void *)c, d); }
