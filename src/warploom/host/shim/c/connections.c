// The sockets that calls go over. A call borrows one, so a program may have more threads than `ulimit -n` allows files.
#include "shim.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_IDLE = 1024, SHARE_OF_FILES = 4, PATIENCE_SECONDS = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int idle[MOST_IDLE], idle_count;
static sem_t vacancies;

int connect_to(const char *launcher, pid_t process) {
    struct sockaddr_un address = {AF_UNIX};  // an abstract name, which leaves no file
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s-%d", launcher, process);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0 && errno == EMFILE) die(NO_FILE_LEFT);
    while (connect(connection, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length))
        if (errno != EINTR) die("this process cannot reach the simulator; it must run within `warploom run`");
    return connection;
}

// For when the process has one thread: at its start, and in a forked child.
void reset_connections(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    sem_init(&vacancies, 0, files.rlim_cur / SHARE_OF_FILES);
    pthread_mutex_init(&lock, NULL);
    while (idle_count) close(idle[--idle_count]);
}

// The calls under way may all be waiting for this one, so in the end it goes ahead without a vacancy.
static void wait_for_vacancy(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    while (sem_timedwait(&vacancies, &deadline) && errno == EINTR) {}
}

int borrow_connection(const char *launcher, pid_t simulator) {
    if (sem_trywait(&vacancies)) wait_for_vacancy();
    pthread_mutex_lock(&lock);
    int connection = idle_count ? idle[--idle_count] : -1;
    pthread_mutex_unlock(&lock);
    return connection < 0 ? connect_to(launcher, simulator) : connection;
}

void return_connection(int connection) {
    pthread_mutex_lock(&lock);
    if (idle_count < MOST_IDLE) idle[idle_count++] = connection;
    else close(connection);
    pthread_mutex_unlock(&lock);
    sem_post(&vacancies);
}
