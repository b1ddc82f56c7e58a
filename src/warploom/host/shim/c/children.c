// A program that is started with an environment of its own, as by `env -i`, still gets the shim.
#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A list must hold the value of its source. A variable that is its own source must only be there.
static struct kept {
    const char *name, *source, *value;
} kept[] = {
    {"LD_PRELOAD=", "WARPLOOM_PRELOAD"},          {"WARPLOOM_PRELOAD=", "WARPLOOM_PRELOAD"},
    {"LD_LIBRARY_PATH=", "WARPLOOM_LIBRARIES"},   {"WARPLOOM_LIBRARIES=", "WARPLOOM_LIBRARIES"},
    {"ASAN_OPTIONS=", "WARPLOOM_ASAN_OPTIONS"},   {"WARPLOOM_ASAN_OPTIONS=", "WARPLOOM_ASAN_OPTIONS"},
    {"WARPLOOM_SOCKET=", "WARPLOOM_SOCKET"},
};
enum { KEPT = sizeof kept / sizeof *kept };

static struct {
    typeof(&execve) execve, execvpe;
    typeof(&fexecve) fexecve;
    typeof(&posix_spawn) posix_spawn, posix_spawnp;
} next;

static void prepare(void) {
    for (struct kept *each = kept; each < kept + KEPT; each++)
        if (getenv(each->source)) each->value = strdup(getenv(each->source));
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name)
    FIND(execve), FIND(execvpe), FIND(fexecve), FIND(posix_spawn), FIND(posix_spawnp);
}

// Another library's constructor may start a program before this one has run.
__attribute__((constructor)) static void arrive(void) {
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, prepare);
}

static size_t length_of(char *const *list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

struct start {
    enum { EXECVE, EXECVPE, FEXECVE, SPAWN, SPAWNP } how;
    const char *file;
    char *const *arguments;
    int descriptor;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

// This may run after vfork, so all that it makes is on the stack.
static int start(struct start s, char *const *given) {
    arrive();
    size_t count = length_of(given);
    char *environment[count + KEPT + 1];
    for (size_t i = 0; i < count; i++) environment[i] = given[i];
    for (const struct kept *each = kept; each < kept + KEPT; each++) {
        size_t place = 0, name_length = strlen(each->name);
        while (place < count && strncmp(environment[place], each->name, name_length)) place++;
        const char *old = place < count ? environment[place] + name_length : "";
        if (!each->value || strstr(old, each->value) || (*old && starts_with(each->name, each->source))) continue;
        environment[place] = alloca(name_length + strlen(old) + strlen(each->value) + sizeof ":");
        stpcpy(stpcpy(stpcpy(stpcpy(environment[place], each->name), old), *old ? ":" : ""), each->value);
        count += place == count;
    }
    environment[count] = NULL;
    if (s.how == FEXECVE) return next.fexecve(s.descriptor, s.arguments, environment);
    if (s.how < FEXECVE) return (s.how == EXECVE ? next.execve : next.execvpe)(s.file, s.arguments, environment);
    return (s.how == SPAWN ? next.posix_spawn : next.posix_spawnp)(s.child, s.file, s.actions, s.attributes, s.arguments, environment);
}

static int start_listed(struct start s, const char *first, va_list rest, bool has_environment) {
    va_list ahead;
    va_copy(ahead, rest);
    size_t count = 0;
    for (const char *argument = first; argument; argument = va_arg(ahead, const char *)) count++;
    va_end(ahead);
    char *arguments[count + 1];
    for (size_t i = 0; i <= count; i++) arguments[i] = i ? va_arg(rest, char *) : (char *)first;
    s.arguments = arguments;
    return start(s, has_environment ? va_arg(rest, char **) : environ);
}

// The C library's own calls between these do not come here, so each needs a stand-in.
typedef char *const list[];
int execve(const char *file, list arguments, list environment) { return start((struct start){EXECVE, file, arguments}, environment); }
int execvpe(const char *file, list arguments, list environment) { return start((struct start){EXECVPE, file, arguments}, environment); }
int fexecve(int file, list arguments, list environment) { return start((struct start){FEXECVE, NULL, arguments, file}, environment); }
int execv(const char *file, list arguments) { return execve(file, arguments, environ); }
int execvp(const char *file, list arguments) { return execvpe(file, arguments, environ); }

#define LISTED(name, how, has_environment)                                           \
    int name(const char *file, const char *first, ...) {                             \
        va_list rest;                                                                \
        va_start(rest, first);                                                       \
        int result = start_listed((struct start){how, file}, first, rest, has_environment); \
        va_end(rest);                                                                \
        return result;                                                               \
    }
LISTED(execl, EXECVE, false)
LISTED(execle, EXECVE, true)
LISTED(execlp, EXECVPE, false)

#define SPAWNING(name, how)                                                                      \
    int name(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,          \
             const posix_spawnattr_t *attributes, list arguments, list environment) {            \
        return start((struct start){how, file, arguments, -1, child, actions, attributes}, environment); \
    }
SPAWNING(posix_spawn, SPAWN)
SPAWNING(posix_spawnp, SPAWNP)
