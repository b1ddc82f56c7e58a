// Moves registered memory again and again, while other threads wait in the calls that a stop would cut short.
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>
#include <vector>

enum { WAIT_MS = 300, BYTES = 1 << 20 };
using Clock = std::chrono::steady_clock;

static std::vector<std::thread> threads;
static std::atomic<int> timing_out{0};
static char sent[BYTES];

static void move_pages() {
    static int words[4096], *on_device;
    cudaHostRegister(words, sizeof words, cudaHostRegisterMapped);
    if (cudaHostGetDevicePointer(&on_device, words, 0)) puts("no device pointer");
    cudaHostUnregister(words);
}

// The pages keep moving until every one of these has ended, so a timeout that always started over would never end.
static void expect_timeout(const char *name, int error, std::function<long()> call) {
    timing_out++;
    threads.emplace_back([=] {
        auto start = Clock::now();
        int found = call() < 0 ? errno : 0;
        if (found != error || Clock::now() - start < std::chrono::milliseconds(WAIT_MS - 20)) printf("%s: %d\n", name, found);
        timing_out--;
    });
}

static void expect_result(const char *name, long result, std::function<long()> call) {
    threads.emplace_back([=] {
        if (long found = call(); found != result) printf("%s: %ld\n", name, found);
    });
}

static void start_timeouts(int events, int semaphore, int socket) {
    static const timespec wait{0, WAIT_MS * 1000000};
    static const timeval socket_wait{0, WAIT_MS * 1000};
    static epoll_event event;
    static sigset_t none;
    static sembuf take{0, -1, 0};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &socket_wait, sizeof socket_wait);
    expect_timeout("epoll_wait", 0, [=] { return epoll_wait(events, &event, 1, WAIT_MS); });
    expect_timeout("epoll_pwait", 0, [=] { return epoll_pwait(events, &event, 1, WAIT_MS, &none); });
    expect_timeout("poll", 0, [] { return poll(nullptr, 0, WAIT_MS); });
    expect_timeout("nanosleep", 0, [] { return nanosleep(&wait, nullptr); });
    expect_timeout("select", 0, [] { timeval left = socket_wait; return select(0, nullptr, nullptr, nullptr, &left); });
    expect_timeout("sigtimedwait", EAGAIN, [] { return sigtimedwait(&none, nullptr, &wait); });
    expect_timeout("semtimedop", EAGAIN, [=] { return semtimedop(semaphore, &take, 1, &wait); });
    expect_timeout("recv", EAGAIN, [=] { return recv(socket, &event, 1, 0); });
}

static bool arrives_whole(int file) {
    std::vector<char> received(BYTES);
    for (long done = 0, part; done < BYTES; done += part)
        if ((part = read(file, &received[done], BYTES - done)) <= 0) return false;
    return std::equal(received.begin(), received.end(), sent);
}

int main() {
    int events = epoll_create1(0), semaphore = semget(IPC_PRIVATE, 1, 0600), quiet[2], halves[2], plain[2], gathered[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, quiet) || socketpair(AF_UNIX, SOCK_STREAM, 0, halves)) return 1;
    if (pipe(plain) || pipe(gathered)) return 1;
    for (int i = 0; i < BYTES; i++) sent[i] = i % 251;
    signal(SIGUSR1, [](int) {});
    move_pages();

    expect_result("epoll_wait until a signal", -1, [=] { epoll_event event; return epoll_wait(events, &event, 1, -1); });
    expect_result("write", BYTES, [=] { return write(plain[1], sent, BYTES); });
    expect_result("writev", BYTES, [=] {
        iovec pieces[] = {{sent, 100}, {sent + 100, BYTES / 2}, {sent + 100 + BYTES / 2, BYTES / 2 - 100}};
        return writev(gathered[1], pieces, 3);
    });
    expect_result("recv of all", 8, [=] { char text[8]; return recv(halves[0], text, 8, MSG_WAITALL); });
    send(halves[1], "half", 4, 0);
    start_timeouts(events, semaphore, quiet[0]);
    usleep(WAIT_MS * 1000 / 3);
    while (timing_out) move_pages();

    send(halves[1], "half", 4, 0);
    usleep(WAIT_MS * 1000 / 3);
    pthread_kill(threads[0].native_handle(), SIGUSR1);
    bool whole = arrives_whole(plain[0]) && arrives_whole(gathered[0]);
    for (auto &thread : threads) thread.join();
    semctl(semaphore, 0, IPC_RMID);
    puts(whole ? "undisturbed" : "bytes were lost");
}
