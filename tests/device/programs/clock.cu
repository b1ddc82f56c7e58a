// What a program sees of the GPU's progress when it sleeps, queries, polls or reads its own clock.
// Each case prints its name and an answer that no GPU's speed changes. An argument chooses the cases whose names
// start with it, or with a minus sign all others.
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono;
using Action = std::function<void()>;

__device__ unsigned long long now() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ void raise_after(volatile int* flag, int microseconds) {
    for (auto start = now(); now() - start < 1000ull * microseconds;) {}
    *flag = 1;
}

__global__ void answer(volatile int* question, volatile int* reply, int rounds) {
    for (int round = 1; round <= rounds; ++round) {
        while (*question != round) {}
        *reply = round;
    }
}

volatile int *flag, *question;
cudaStream_t stream, other;
cudaEvent_t before, after;

void work(int microseconds) { raise_after<<<1, 1, 0, stream>>>(flag, microseconds); }
bool is_busy() { return cudaStreamQuery(stream) == cudaErrorNotReady; }

timespec in(clockid_t clock, long milliseconds) {
    timespec time;
    clock_gettime(clock, &time);
    long nanoseconds = time.tv_nsec + 1000000 * milliseconds;
    return {time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

int tens_of_milliseconds_between_events(Action action) {
    float milliseconds;
    cudaEventRecord(before, stream), cudaEventSynchronize(before);
    action();
    cudaEventRecord(after, stream), cudaEventSynchronize(after), cudaEventElapsedTime(&milliseconds, before, after);
    return milliseconds / 10 + 0.5;
}

// Each takes 50 ms.
const std::vector<std::pair<std::string, Action>> sleeps = {
    {"usleep", [] { usleep(50000); }},
    {"nanosleep", [] { timespec length = {0, 50000000}; nanosleep(&length, nullptr); }},
    {"clock_nanosleep", [] { timespec end = in(CLOCK_MONOTONIC, 50); clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, nullptr); }},
    {"sleep_for", [] { std::this_thread::sleep_for(50ms); }},
    {"sleep_until", [] { std::this_thread::sleep_until(system_clock::now() + 50ms); }},
    {"select", [] { timeval length = {0, 50000}; select(0, nullptr, nullptr, nullptr, &length); }},
    {"poll", [] { poll(nullptr, 0, 50); }},
    {"epoll_wait", [] { epoll_event event; epoll_wait(epoll_create1(0), &event, 1, 50); }},
    {"sem_timedwait", [] { sem_t never; sem_init(&never, 0, 0); timespec end = in(CLOCK_REALTIME, 50); sem_timedwait(&never, &end); }},
    {"condition_variable", [] { std::mutex mutex; std::unique_lock lock(mutex); std::condition_variable().wait_for(lock, 50ms, [] { return false; }); }},
    {"future", [] { std::promise<void> never; never.get_future().wait_for(50ms); }},
};

// The program gives 10 ms of work five seconds, and looks at its clock at every turn.
template <typename Clock = steady_clock>
int finishes_in_time(std::function<bool()> is_done, Action pause = [] {}) {
    auto deadline = Clock::now() + 5s;
    work(10000);
    while (Clock::now() < deadline && !is_done()) pause();
    return Clock::now() < deadline;
}

int rally(Action pause) {
    answer<<<1, 1, 0, stream>>>(question, flag, 20);
    for (int round = 1; round <= 20; ++round)
        for (*question = round; *flag != round;) pause();
    return *flag;
}

std::vector<std::pair<std::string, std::function<int()>>> cases = {
    {"query_loop", [] { return finishes_in_time([] { return !is_busy(); }); }},
    {"query_loop_with_sleeps", [] { return finishes_in_time<system_clock>([] { return !is_busy(); }, [] { usleep(1000); }); }},
    {"flag_loop_with_sleeps", [] { return finishes_in_time([] { return *flag; }, [] { usleep(100); }); }},
    {"query_loop_under_a_watchdog", [] {
         std::promise<void> done;
         auto watchdog = std::async(std::launch::async, [&] { return done.get_future().wait_for(5s); });
         for (work(10000); is_busy();) {}
         return done.set_value(), int(watchdog.get() == std::future_status::ready);
     }},
    {"busy_at_first", [] { return work(10000), int(is_busy()); }},
    {"short_sleep_is_not_enough", [] { return work(20000), usleep(1000), *flag + 2 * !is_busy(); }},
    {"ready_after_a_sleep", [] { return work(1000), usleep(50000), int(!is_busy()); }},
    {"seen_after_a_long_sleep", [] { return work(1000), sleep(2), +*flag; }},
    {"seen_after_many_launches", [] {
         work(0);
         for (int count = 0; count < 300; ++count) raise_after<<<1, 1, 0, other>>>(question, 0);
         return +*flag;
     }},
    {"seen_by_a_thread_that_makes_no_call", [] {
         work(1000);
         return std::async(std::launch::async, [] { return usleep(200000), +*flag; }).get();
     }},
    {"host_function_runs_during_a_sleep", [] {
         work(1000), cudaLaunchHostFunc(stream, [](void*) { *question = 1; }, nullptr);
         return usleep(50000), +*question;
     }},
    {"host_function_ends_a_timed_wait", [] {
         static sem_t called;
         sem_init(&called, 0, 0);
         work(1000), cudaLaunchHostFunc(stream, [](void*) { sem_post(&called); }, nullptr);
         timespec end = in(CLOCK_REALTIME, 200);
         return int(sem_timedwait(&called, &end) == 0);
     }},
    {"sleeps_of_two_threads_overlap", [] {
         return tens_of_milliseconds_between_events([] {
             std::atomic<int> arrived{0};
             auto nap = [&] {
                 for (cudaStreamQuery(other), raise_after<<<1, 1, 0, other>>>(flag, 0), ++arrived; arrived < 2;) {}
                 usleep(100000);
             };
             std::thread first(nap), second(nap);
             first.join(), second.join();
         });
     }},
    {"kernel_waits_through_a_sleep", [] {
         return tens_of_milliseconds_between_events([] { answer<<<1, 1, 0, stream>>>(question, flag, 1), usleep(300000), *question = 1; });
     }},
    {"kernel_waits_for_another_thread", [] {
         std::thread asker([] { usleep(100000), *question = 1; });
         answer<<<1, 1, 0, stream>>>(question, flag, 1), cudaStreamSynchronize(stream);
         return asker.join(), +*flag;
     }},
    {"timeout_on_a_waiting_kernel", [] {
         answer<<<1, 1, 0, stream>>>(question, flag, 1);
         for (auto deadline = steady_clock::now() + 100ms; steady_clock::now() < deadline;)
             if (!is_busy()) return 0;
         return *question = 1;
     }},
    {"rally_with_sleeps", [] { return rally([] { usleep(100); }); }},
    {"rally_with_queries", [] { return rally(is_busy); }},
};

// These make no call while they wait.
const std::vector<std::pair<std::string, std::function<int()>>> polling_cases = {
    {"polling_flag_loop", [] { return finishes_in_time([] { return *flag; }); }},
    {"polling_rally", [] { return rally([] {}); }},
    {"polling_each_launch", [] {
         int seen = 0;
         for (; seen < 100; ++seen)
             for (*flag = 0, work(0); !*flag;) {}
         return seen;
     }},
};

int main(int count, char** names) {
    cudaMallocHost((void**)&flag, 256), question = flag + 32;
    cudaStreamCreate(&stream), cudaStreamCreate(&other), cudaEventCreate(&before), cudaEventCreate(&after);
    work(0), answer<<<1, 1>>>(question, flag, 0), cudaDeviceSynchronize();  // loads the kernels
    for (auto& [name, nap] : sleeps) {
        cases.push_back({"seen_after_" + name, [nap = nap] { return work(1000), nap(), +*flag; }});
        cases.push_back({"events_around_" + name, [nap = nap] { return tens_of_milliseconds_between_events(nap); }});
        cases.push_back({"clock_around_" + name, [nap = nap] {
                             auto start = steady_clock::now();
                             return nap(), int(steady_clock::now() - start >= 50ms);
                         }});
    }
    cases.insert(cases.end(), polling_cases.begin(), polling_cases.end());
    for (auto& [name, run] : cases) {
        if (count > 1 && (names[1][0] == '-') == (name.find(names[1] + (names[1][0] == '-')) == 0)) continue;
        *flag = *question = 0;
        int result = run();
        printf("%s %d %d\n", name.c_str(), result, cudaDeviceSynchronize()), fflush(stdout);
    }
}
