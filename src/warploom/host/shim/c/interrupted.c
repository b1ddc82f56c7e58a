// Finishes a system call that holding its thread has cut short, so that the program never sees that.
//
// Linux resumes most calls after a stop. Those that wait for events, signals, semaphores or a socket with a timeout
// fail with EINTR instead, and one that has moved some of its bytes returns early.
#include "shim.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { HELD_AGAIN = -512 };  // no call returns this to a program
enum { SYS_IO_PGETEVENTS = 333, SYS_EPOLL_PWAIT2 = 441 };  // older headers lack them

static long now_ns(void) {
    struct timespec time;
    system_call(&(struct call){SYS_clock_gettime, {CLOCK_MONOTONIC, (long)&time}});
    return nanoseconds(&time);
}

static bool get_socket_option(long socket, int name, void *value, socklen_t size) {
    return !system_call(&(struct call){SYS_getsockopt, {socket, SOL_SOCKET, name, (long)value, (long)&size}});
}

// Where a call's relative timeout is. The select calls count theirs down by themselves.
struct timeout {
    long *milliseconds, *timespec;  // one of its arguments
    int socket_option;
};

static struct timeout timeout_of(struct call *call) {
    long *arguments = call->arguments;
    switch (call->number) {
    case SYS_poll: return (struct timeout){.milliseconds = arguments + 2};
    case SYS_epoll_wait: case SYS_epoll_pwait: return (struct timeout){.milliseconds = arguments + 3};
    case SYS_nanosleep: return (struct timeout){.timespec = arguments};
    case SYS_clock_nanosleep: return (struct timeout){.timespec = arguments[1] & TIMER_ABSTIME ? NULL : arguments + 2};
    case SYS_rt_sigtimedwait: return (struct timeout){.timespec = arguments + 2};
    case SYS_semtimedop: case SYS_EPOLL_PWAIT2: return (struct timeout){.timespec = arguments + 3};
    case SYS_io_getevents: case SYS_IO_PGETEVENTS: return (struct timeout){.timespec = arguments + 4};
    case SYS_read: case SYS_readv: case SYS_recvfrom: case SYS_recvmsg: case SYS_recvmmsg: case SYS_accept: case SYS_accept4:
        return (struct timeout){.socket_option = SO_RCVTIMEO};
    case SYS_write: case SYS_writev: case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg:
        return (struct timeout){.socket_option = SO_SNDTIMEO};
    default: return (struct timeout){0};
    }
}

// Negative if the call waits without end.
static long length_ns(struct timeout timeout, long socket) {
    struct timespec length = {-1};
    struct timeval option;
    if (timeout.milliseconds) return (long)(int)*timeout.milliseconds * MILLISECOND;
    if (timeout.timespec && *timeout.timespec) length = *(struct timespec *)*timeout.timespec;
    if (timeout.socket_option && get_socket_option(socket, timeout.socket_option, &option, sizeof option))
        if (option.tv_sec || option.tv_usec) length = (struct timespec){option.tv_sec, option.tv_usec * 1000};
    return length.tv_sec < INT_MAX ? nanoseconds(&length) : -1;
}

// Linux does not say how long the call had waited, so its timeout starts over, but only this once.
static long repeat(struct call call) {
    struct timeout timeout = timeout_of(&call);
    long length = length_ns(timeout, call.arguments[0]), start = now_ns(), result;
    struct timespec rest;
    while ((result = system_call(&call)) == HELD_AGAIN) {
        if (length < 0) continue;
        long left = length - (now_ns() - start);
        if (left < 0) left = 0;
        rest = timespec_of(left);
        if (timeout.milliseconds) *timeout.milliseconds = (left + MILLISECOND - 1) / MILLISECOND;
        else if (timeout.timespec) *timeout.timespec = (long)&rest;
        else if (!left) return -EAGAIN;
    }
    return result;
}

// A blocking write moves all its bytes before it returns, and so does a receive from a stream with MSG_WAITALL.
static long move_the_rest(const struct call *call) {
    const long *arguments = call->arguments;
    const struct iovec *pieces = &(struct iovec){(void *)arguments[1], arguments[2]};
    const struct msghdr *message = (const void *)arguments[1];
    long count = 1, flags = arguments[3], number = call->number, done = call->result;
    switch (number) {
    case SYS_write: case SYS_sendto: case SYS_recvfrom: break;
    case SYS_writev: pieces = (const void *)arguments[1], count = arguments[2], number = SYS_write; break;
    case SYS_sendmsg: case SYS_recvmsg:
        if (number == SYS_recvmsg && message->msg_controllen) return done;  // descriptors end a message
        pieces = message->msg_iov, count = message->msg_iovlen, flags = arguments[2];
        number = number == SYS_sendmsg ? SYS_sendto : SYS_recvfrom;
        break;
    default: return done;
    }
    int type;
    if (number == SYS_recvfrom && !((flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
                                    get_socket_option(arguments[0], SO_TYPE, &type, sizeof type) && type == SOCK_STREAM))
        return done;
    for (long start = 0; count--; start += pieces++->iov_len)
        for (long left; (left = start + pieces->iov_len - done) > 0;) {
            long moved = repeat((struct call){number, {arguments[0], (long)pieces->iov_base + done - start, left, flags}});
            if (moved <= 0) return done;
            done += moved;
        }
    return done;
}

// This runs the program's handlers, and a call that one of them ends must stay ended.
static bool takes_own_signal(const sigset_t *mask) {
    uint64_t with_ours_blocked = *(const uint64_t *)mask | 1ull << (HOLD_SIGNAL - 1);
    struct timespec no_time = {0};
    return system_call(&(struct call){SYS_ppoll, {0, 0, (long)&no_time, (long)&with_ours_blocked, sizeof(uint64_t)}}) == -EINTR;
}

void finish_call(ucontext_t *thread, long number, uintptr_t return_address) {
    struct call call = {number};
    // A call that this file has made is left to the loop that made it, so that handlers do not pile up.
    bool is_ours = returns_to(thread, system_call_return, &call);
    if (!is_ours && !returns_to(thread, (const void *)return_address, &call)) return;
    if ((call.result != -EINTR && (is_ours || call.result <= 0)) || takes_own_signal(&thread->uc_sigmask)) return;
    if (is_ours) return set_result(thread, HELD_AGAIN);
    system_call(&(struct call){SYS_rt_sigprocmask, {SIG_SETMASK, (long)&thread->uc_sigmask, 0, sizeof(uint64_t)}});
    if (call.result == -EINTR) call.result = repeat(call);
    set_result(thread, call.result > 0 ? move_the_rest(&call) : call.result);
}
