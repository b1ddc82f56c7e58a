// Gives kernels the program's own pages while those are in other use. The argument picks the use.
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

enum { PAGE = 4096, WORDS = 64 * PAGE / sizeof(long), ROUNDS = 20 };

__global__ void increment(long *value) { ++*value; }

// The range starts and ends inside a page, so its neighbours move too.
static int increment_on_device(volatile long *words) {
    long *start = (long *)words + 1, *on_device;
    cudaHostRegister(start, (WORDS - 2) * sizeof(long), cudaHostRegisterMapped);
    int status = cudaHostGetDevicePointer(&on_device, start, 0);
    if (!status) increment<<<1, 1>>>(on_device);
    cudaHostUnregister(start);
    return status;
}

static void while_threads_write() {
    alignas(PAGE) static volatile long words[WORDS];
    std::atomic<bool> done{false};
    long counted = 0, lost_reads = 0, short_sleeps = 0;
    std::thread counter([&] {
        sigset_t all;
        sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, nullptr);
        for (; !done; counted++) words[0] += 1, words[WORDS / 2] += 1, words[WORDS - 1] += 1;
    });
    std::thread reader([&] {  // here it is the system that writes
        int ends[2];
        if (pipe(ends)) return;
        for (long n = 0; !done; n++)
            lost_reads += write(ends[1], &n, 8) != 8 || read(ends[0], (void *)&words[PAGE], 8) != 8 || words[PAGE] != n;
    });
    std::thread sleeper([&] { while (!done) short_sleeps += usleep(20000) != 0; });
    for (int round = 0; round < ROUNDS; round++) increment_on_device(words);
    done = true;
    counter.join(), reader.join(), sleeper.join();
    long lost = 3 * counted - words[0] - words[WORDS / 2] - words[WORDS - 1];
    printf("device %ld, lost %ld and %ld\nshort sleeps %ld\n", words[1], lost, lost_reads, short_sleeps);
}

static void on_the_stack() {
    volatile long words[WORDS];
    words[1] = 0;
    for (int round = 0; round < ROUNDS; round++) increment_on_device(words);
    printf("device %ld\n", words[1]);
}

static void in_a_file(const char *name) {
    int file = open(name, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, PAGE + WORDS * sizeof(long))) return;
    long *words = (long *)mmap(nullptr, WORDS * sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, file, PAGE), found[2];
    increment_on_device(words);
    words[0] = 5;
    unlink(name);
    increment_on_device(words);
    if (pread(file, found, sizeof found, PAGE) > 0) printf("file %ld %ld\n", found[0], found[1]);
}

int main(int, char **arguments) {
    if (!strcmp(arguments[1], "threads")) while_threads_write();
    else if (!strcmp(arguments[1], "stack")) on_the_stack();
    else in_a_file(arguments[2]);
}
