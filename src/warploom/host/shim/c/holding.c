// The signal that has a thread wait, when the simulator may not trace it, and finish its system call.
// holding.py is the other end.
#include "shim.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ADDRESS_BITS = 48 };

static struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    uint64_t flags, restorer, mask;
} glibc_action;
static _Atomic int holding, held;
static _Atomic pid_t holder;

static void keep_still(int number, siginfo_t *sender, void *context) {
    if (sender->si_pid != holder) return glibc_action.handler(number, sender, context);
    bool must_wait = sender->si_errno;
    uint64_t call = (uintptr_t)sender->si_ptr;
    if (must_wait) wait_without_stack(&holding, &held);
    finish_call(context, call >> ADDRESS_BITS, call & ((1ull << ADDRESS_BITS) - 1));
}

void expect_holds(pid_t simulator) {
    holder = simulator, holding = 1;
    if (glibc_action.handler) return;
    syscall(SYS_rt_sigaction, HOLD_SIGNAL, NULL, &glibc_action, sizeof glibc_action.mask);
    struct kernel_action ours = {keep_still, glibc_action.flags, glibc_action.restorer, UINT64_MAX};
    syscall(SYS_rt_sigaction, HOLD_SIGNAL, &ours, NULL, sizeof ours.mask);
}

int held_threads(void) { return held; }

void release_threads(void) {
    holding = 0;
    syscall(SYS_futex, &holding, FUTEX_WAKE_PRIVATE, INT_MAX);
    while (held) sched_yield();
}
