// The shim for a real GPU, a library by itself. It forwards CUPTI's callbacks to `warploom capture`, and reads, writes
// and calls what that says. capture/remote.py is the other end.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef uint64_t word;
enum { RESUME, READ, WRITE, CALL };         // commands
enum { GREETING, EVENT, RESULT };           // messages
enum { STARTED = 1 << 16, INJECTED };       // domains of our own

static __thread int channel;
static __thread pid_t owner;
static __thread word scratch[512];
static pthread_key_t closer;

static void move(int sending, word address, word size) {
    while (size) {
        ssize_t done = sending ? send(channel, (void *)address, size, MSG_NOSIGNAL) : recv(channel, (void *)address, size, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) _exit(125);
        address += done, size -= done;
    }
}

static void tell(word kind, word a, word b, word c, word d) {
    word message[] = {kind, a, b, c, d};
    move(1, (word)message, sizeof message);
}

static void hang_up(void *unused) {
    close(channel);
    owner = 0;
}

static void forward(void *unused, uint32_t domain, uint32_t id, const void *data) {
    int saved_errno = errno;
    if (owner != getpid()) {
        const char *name = getenv("WARPLOOM_CAPTURE");
        struct sockaddr_un address = {AF_UNIX};
        int length = 1 + snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%.90s-0", name ? name : "");
        channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(channel, (void *)&address, offsetof(struct sockaddr_un, sun_path) + length)) {
            close(channel);  // the capture has ended, and this process has outlived it
            return;
        }
        owner = getpid();
        pthread_setspecific(closer, &channel);
        tell(GREETING, (word)dlopen, (word)dlsym, (word)forward, (word)scratch);
    }
    tell(EVENT, domain, id, (word)data, 0);
    for (word c[8]; move(0, (word)c, sizeof c), c[0] != RESUME;) {
        if (c[0] != CALL) move(c[0] == READ, c[1], c[2]);
        else tell(RESULT, ((word(*)(word, word, word, word, word, word))c[1])(c[2], c[3], c[4], c[5], c[6], c[7]), 0, 0, 0);
    }
    errno = saved_errno;
}

// The connection is dropped, since a program may close descriptors that it does not know.
__attribute__((constructor)) static void start(void) {
    pthread_key_create(&closer, hang_up);
    forward(NULL, STARTED, 0, NULL);
    if (owner) hang_up(NULL);
    pthread_setspecific(closer, NULL);
}

int InitializeInjection(void) {
    forward(NULL, INJECTED, 0, NULL);
    return 1;
}
