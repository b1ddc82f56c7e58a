// Runs bindings.py when Python imports the module of cuda-python that calls the runtime.
#include "shim.h"

#include <dlfcn.h>

static void *(*initialise_module)(void);

static void *redirect_and_initialise(void) {
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    if (run) run(bindings_script, NULL);  // if it fails, the runtime's first call is refused with a message
    return initialise_module();
}

// Python is about to look this symbol up. Running the script now, under the loader's lock, could deadlock.
void intercept_module(uintptr_t base, ElfW(Sym) *initialiser) {
    initialise_module = (void *)(base + initialiser->st_value);
    initialiser->st_value = (uintptr_t)redirect_and_initialise - base;
}
