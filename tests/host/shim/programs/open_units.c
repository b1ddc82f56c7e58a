/* Arguments come in pairs: a library, and the function to call in it. Each library is closed again. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    for (int i = 1; i + 1 < count; i += 2) {
        void *library = dlopen(arguments[i], RTLD_NOW);
        if (!library) return puts(dlerror());
        ((void (*)(void))dlsym(library, arguments[i + 1]))();
        dlclose(library);
    }
}
