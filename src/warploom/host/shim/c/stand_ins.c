// Finds the C library's functions that the shim stands in for. NEXT(name) gives one.
#include "shim.h"

#include <dlfcn.h>

// Each use of NEXT has a record. The linker gathers these, and marks the start and end.
extern __attribute__((visibility("hidden"))) struct next __start_next_functions[], __stop_next_functions[];

any_function find_next(struct next *next) {
    void *found = dlsym(RTLD_NEXT, next->name);
    bool is_older = next->version && found == dlvsym(RTLD_NEXT, next->name, "GLIBC_2.2.5");
    return next->found = is_older ? dlvsym(RTLD_NEXT, next->name, next->version) : found;
}

// Finding one later could deadlock with a thread that holds the loader's lock.
__attribute__((constructor)) static void find_all(void) {
    for (struct next *next = __start_next_functions; next < __stop_next_functions; next++) find_next(next);
    dlerror();
}
