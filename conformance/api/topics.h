// Runs each topic of a program in a process of its own, so that one topic's settings and faults cannot reach the next.
#pragma once
#include <sys/wait.h>
#include <unistd.h>

#include <initializer_list>
#include <string>

#include "answers.h"

// Prints a call's status and, if the call succeeds, a value that it has set.
#define GIVES(value, ...)                                                                \
    do {                                                                                 \
        if (int status_ = (__VA_ARGS__)) printf("%s = %d\n", #__VA_ARGS__, status_);     \
        else printf("%s = 0, %s = %lld\n", #__VA_ARGS__, #value, (long long)(value));    \
    } while (0)
// A loop that names each of its values.
#define EACH(type, name, ...) \
    for (type name : std::initializer_list<type>{__VA_ARGS__}) if (printf("%s %lld:\n", #name, (long long)name))
#define TOPIC(name) Topic{#name, name}

constexpr size_t MiB = 1 << 20, GiB = 1 << 30;

struct Topic {
    const char* name;
    void (*run)();
};

// With an argument, only the topic of that name runs.
inline int run_topics(char** arguments, std::initializer_list<Topic> topics) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (Topic topic : topics) {
        if (arguments[1] && strcmp(arguments[1], topic.name)) continue;
        printf("# %s\n", topic.name);
        if (!fork()) topic.run(), exit(0);
        int status;
        wait(&status);
        if (status) printf("ended with status %d\n", status);
    }
    return 0;
}
