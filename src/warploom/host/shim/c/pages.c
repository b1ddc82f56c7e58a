// Memory that the program and the simulator both see.
#include "shim.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>

// Pages of the program's own that are shared for now. A forked child must get a private copy of them.
struct lent {
    uint64_t address, size;
    void *copy;
    struct lent *next;
};

enum { FORK_FRAME_BYTES = 8192 };

static struct lent *lent;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const char NO_ROOM[] = "the program has no room for shared memory; raise any `ulimit -v` or `ulimit -d`";

// Anywhere, if the address is null. memory/shared_file.py explains segments.
void *map_shared(struct shared_file file, void *address, uint64_t size, uint64_t offset) {
    void *pages;
    if (file.segment < 0) {
        pages = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), file.descriptor, offset);
    } else if ((pages = shmat(file.segment, NULL, 0)) != MAP_FAILED) {
        char *whole = pages;
        pages = mremap(whole + offset, 0, size, MREMAP_MAYMOVE | (address ? MREMAP_FIXED : 0), address);
        shmdt(whole);
    }
    if (pages == MAP_FAILED) die(file.segment < 0 ? NO_ROOM : "the program cannot map shared memory under `ulimit -f`");
    return pages;
}

// Whole pages hold bytes that are not the program's to read, so this goes around AddressSanitizer's memcpy.
static void copy_pages(void *target, uint64_t source, uint64_t size) {
    for (size_t i = 0; i < size / sizeof(uint64_t); i++) ((uint64_t *)target)[i] = ((volatile uint64_t *)source)[i];
}

static void *allocate(uint64_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) die(NO_ROOM);
    return pages;
}

static void *private_copy(uint64_t address, uint64_t size) {
    void *copy = allocate(size);
    copy_pages(copy, address, size);
    return copy;
}

static void move_pages(void *pages, uint64_t address, uint64_t size) {
    if (mremap(pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)address) == MAP_FAILED)
        die("cannot move registered memory");
}

void lock_pages(void) { pthread_mutex_lock(&lock); }
void unlock_pages(void) { pthread_mutex_unlock(&lock); }

// These two run with the pages locked and the other threads held, of which one may be inside malloc.
void share_pages(struct shared_file file, uint64_t address, uint64_t size, uint64_t offset) {
    struct lent *pages = allocate(sizeof *pages);
    void *shared = map_shared(file, NULL, size, offset);
    *pages = (struct lent){address, size, NULL, lent};
    lent = pages;
    copy_pages(shared, address, size);
    move_pages(shared, address, size);
}

void unshare_pages(uint64_t address, uint64_t size) {
    struct lent **link = &lent;
    while ((*link)->address != address) link = &(*link)->next;
    struct lent *pages = *link;
    *link = pages->next;
    move_pages(private_copy(address, size), address, size);
    munmap(pages, sizeof *pages);
}

// The copies are made before the fork, since the parent may write to the pages as soon as it is over.
void copy_shared_pages_for_child(void) {
    lock_pages();
    for (struct lent *pages = lent; pages; pages = pages->next) {
        // Both processes would run on one stack until the child had its copy.
        uint64_t frame = (uintptr_t)__builtin_frame_address(0);
        if (pages->address < frame + FORK_FRAME_BYTES && frame - FORK_FRAME_BYTES < pages->address + pages->size)
            die("cannot fork while kernels have access to registered memory on this thread's stack");
        pages->copy = private_copy(pages->address, pages->size);
    }
}

void settle_shared_pages(bool in_child) {
    for (struct lent *pages = lent; pages; pages = pages->next)
        in_child ? move_pages(pages->copy, pages->address, pages->size) : (void)munmap(pages->copy, pages->size);
    if (in_child) lent = NULL;
    unlock_pages();
}
