// The options of loading and linking, and their logs.
#include <vector>

#include "topics.h"

using Options = std::vector<std::pair<int, size_t>>;
const std::string HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n";
const std::string SMALL = HEADER + ".visible .global .u32 plain = 1;\n.visible .global .attribute(.managed) .u32 both = 2;\n.visible .entry k() { ret; }";
const std::string BROKEN = HEADER + ".entry k() { nonsense; }";
const std::string CALLER = HEADER + ".extern .func missing();\n.visible .entry k() { call missing; }";
const std::string BORROWER = HEADER + ".extern .global .u32 outside;\n.visible .entry k() { st.global.u32 [outside], 7; }";

// A kernel that keeps a hundred values in registers.
std::string hungry(const char* directive = "") {
    std::string text = HEADER + ".visible .entry k(.param .u64 p) " + directive + " { .reg .u64 a; .reg .u32 r<100>; ld.param.u64 a, [p];\n";
    for (int i = 0; i < 100; i++) text += "ld.volatile.global.u32 r" + std::to_string(i) + ", [a];\n";
    for (int i = 0; i < 100; i++) text += "st.volatile.global.u32 [a], r" + std::to_string(i) + ";\n";
    return text + "}";
}

struct Arrays {
    std::vector<CUjit_option> keys;
    std::vector<void*> values;
    Arrays(Options options = {}) { for (auto [key, value] : options) keys.push_back((CUjit_option)key), values.push_back((void*)value); }
} given, linking;

CUmodule module;
CUlibrary library;
CUfunction function;
CUkernel kernel;
CUlinkState state;
CUdeviceptr address;
void* cubin;
size_t size;
int number;

int load(const void* image, Options options = {}) {
    given = options;
    return CU(cuModuleLoadDataEx)(&module, image, given.keys.size(), given.keys.data(), given.values.data());
}
int load(const std::string& text, Options options = {}) { return load((const void*)text.c_str(), options); }
int load_library(const std::string& text, Options options = {}, int library_option = -1) {
    given = options;
    void* value = (void*)1;
    return CU(cuLibraryLoadData)(&library, text.c_str(), given.keys.data(), given.values.data(), given.keys.size(), (CUlibraryOption*)&library_option, &value, library_option >= 0)
        ?: CU(cuLibraryGetModule)(&module, library);
}
int begin(Options options = {}) { return linking = options, CU(cuLinkCreate)(linking.keys.size(), linking.keys.data(), linking.values.data(), &state); }
int add(const std::string& text, Options options = {}, int kind = CU_JIT_INPUT_PTX) {
    given = options;
    return CU(cuLinkAddData)(state, (CUjitInputType)kind, (void*)text.c_str(), text.size() + 1, "input", given.keys.size(), given.keys.data(), given.values.data());
}
int complete() { return CU(cuLinkComplete)(state, &cubin, &size); }
int link(const std::string& text, Options options, Options of_input = {}) { return begin(options) ?: add(text, of_input) ?: complete() ?: load(cubin); }

void describe(const char* text, int status) {
    printf("%s = %d", text, status);
    if (!status && !CU(cuModuleGetFunction)(&function, module, "k"))
        for (auto [name, which] : {std::pair{"registers", 4}, {"threads", 0}, {"binary", 6}, {"cached", 7}})
            CU(cuFuncGetAttribute)(&number, (CUfunction_attribute)which, function), printf(", %s %d", name, number);
    puts("");
}
#define KERNEL(...) describe(#__VA_ARGS__, __VA_ARGS__)

void code_options() {
    cudaFree(nullptr);
    KERNEL(load(hungry()));
    EACH(size_t, registers, 0, 1, 40, 300) KERNEL(load(hungry(), {{CU_JIT_MAX_REGISTERS, registers}}));
    EACH(size_t, threads, 100, 768, 1024, 2000) {
        KERNEL(load(hungry(), {{CU_JIT_THREADS_PER_BLOCK, threads}}));
        SHOW(given.values[0]);
        KERNEL(load(hungry(), {{CU_JIT_MAX_THREADS_PER_BLOCK, threads}}));
    }
    KERNEL(load(hungry(), {{CU_JIT_THREADS_PER_BLOCK, 1024}, {CU_JIT_MAX_REGISTERS, 40}}));
    KERNEL(load(hungry(), {{CU_JIT_THREADS_PER_BLOCK, 1024}, {CU_JIT_MAX_REGISTERS, 80}}));
    KERNEL(load(hungry(), {{CU_JIT_THREADS_PER_BLOCK, 1024}, {CU_JIT_TARGET, 90}}));
    KERNEL(load(hungry(), {{CU_JIT_MAX_REGISTERS, 40}, {CU_JIT_MAX_REGISTERS, 48}}));
    KERNEL(load(hungry(), {{CU_JIT_MIN_CTA_PER_SM, 4}}));
    KERNEL(load(hungry(), {{CU_JIT_MIN_CTA_PER_SM, 4}, {CU_JIT_MAX_THREADS_PER_BLOCK, 256}}));
    KERNEL(load(hungry(), {{CU_JIT_MAX_REGISTERS, 40}, {CU_JIT_MAX_THREADS_PER_BLOCK, 256}}));
    EACH(size_t, overrides, 0, 1) {
        KERNEL(load(hungry(".maxnreg 80"), {{CU_JIT_MAX_REGISTERS, 40}, {CU_JIT_OVERRIDE_DIRECTIVE_VALUES, overrides}}));
        KERNEL(load(hungry(".maxntid 128"), {{CU_JIT_MAX_THREADS_PER_BLOCK, 256}, {CU_JIT_OVERRIDE_DIRECTIVE_VALUES, overrides}}));
    }
    EACH(size_t, level, 0, 1, 4, 5) KERNEL(load(hungry(), {{CU_JIT_OPTIMIZATION_LEVEL, level}}));
    EACH(size_t, target, 75, 80, 90, 91, 100, 0x10000 + 90) KERNEL(load(SMALL, {{CU_JIT_TARGET, target}}));
    EACH(size_t, mode, 0, 1, 2, 3) KERNEL(load(SMALL, {{CU_JIT_CACHE_MODE, mode}}));
    KERNEL(load(hungry(), {{CU_JIT_GENERATE_DEBUG_INFO, 1}}));
    KERNEL(load_library(hungry(), {{CU_JIT_MAX_REGISTERS, 40}}));
    KERNEL(link(hungry(), {{CU_JIT_MAX_REGISTERS, 40}}));
    KERNEL(link(hungry(), {{CU_JIT_MAX_REGISTERS, 40}}, {{CU_JIT_MAX_REGISTERS, 48}}));
    KERNEL(link(hungry(), {{CU_JIT_THREADS_PER_BLOCK, 1024}}));
    KERNEL(link(hungry(), {}, {{CU_JIT_MAX_THREADS_PER_BLOCK, 256}}));
    EACH(size_t, target, 80, 90) {
        SHOW(begin({{CU_JIT_TARGET, target}}) ?: add(SMALL) ?: complete());
        KERNEL(load(cubin));
    }
}

void every_option() {
    cudaFree(nullptr);
    for (int key = 0; key < 37; key++) {
        if (key == CU_JIT_TARGET || key == CU_JIT_NEW_SM3X_OPT) continue;
        printf("option %d:", key);
        bool is_address = key == 3 || key == 5 || (key >= 17 && key <= 19) || (key >= 25 && key <= 28);
        for (size_t value : {0, 1, 2}) {
            if (value ? is_address : key == CU_JIT_THREADS_PER_BLOCK || key == CU_JIT_MAX_THREADS_PER_BLOCK) continue;
            printf(" load %d", load(SMALL, {{key, value}}));
            printf(" link %d", begin({{key, value}}));
            printf(" input %d;", (begin(), add(SMALL, {{key, value}})));
        }
        puts("");
    }
    EACH(int, option, 1, 2, 9) SHOW(load_library(SMALL, {}, option));
}

char info[4096], errors[4096];
Options logs(size_t room = 4096, size_t verbose = 0) {
    strcpy(info, "old"), strcpy(errors, "old");
    return {{CU_JIT_INFO_LOG_BUFFER, (size_t)info}, {CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, room}, {CU_JIT_ERROR_LOG_BUFFER, (size_t)errors},
            {CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, room}, {CU_JIT_WALL_TIME, 0xBF800000}, {CU_JIT_LOG_VERBOSE, verbose}};
}
void show_logs(const char* text, int status, Arrays& options) {
    printf("%s = %d", text, status);
    for (int index : {0, 2}) {
        const char* log = (char*)options.values[index];
        size_t length = (size_t)options.values[index + 1];
        printf("; %s, size ", !strcmp(log, "old") ? "untouched" : *log ? "text" : "empty");
        length == 4096 || !length ? printf("%zu", length) : printf("length%+d", int(length - strlen(log)));
    }
    printf("; time %s\n", *(float*)&options.values[4] < 0 ? "untouched" : "set");
}
#define LOGS(options, ...) show_logs(#__VA_ARGS__, __VA_ARGS__, options)

void logging() {
    setenv("CUDA_CACHE_DISABLE", "1", 1), cudaFree(nullptr);
    LOGS(given, load(SMALL, logs()));
    LOGS(given, load(SMALL, logs(4096, 1)));
    LOGS(given, load(BROKEN, logs()));
    LOGS(given, load(BROKEN, logs(8)));
    LOGS(given, load(BROKEN, logs(0)));
    LOGS(given, load(CALLER, logs()));
    LOGS(given, load(std::string("nonsense"), logs()));
    LOGS(given, load_library(SMALL, logs()));
    LOGS(given, load_library(BROKEN, logs()));
    LOGS(linking, begin(logs()));
    LOGS(linking, add(SMALL));
    LOGS(linking, complete());
    LOGS(given, load(cubin, logs()));
    LOGS(linking, begin(logs(4096, 1)) ?: add(SMALL) ?: complete());
    LOGS(linking, begin(logs()) ?: add(BROKEN));
    LOGS(given, begin() ?: add(BROKEN, logs()));
    LOGS(linking, begin(logs()) ?: add(CALLER) ?: complete());
    LOGS(linking, begin(logs()) ?: add(SMALL) ?: add(SMALL) ?: complete());
    SHOW(begin() ?: complete());
    EACH(int, kind, 0, 2, 3, 4, 6) SHOW(begin() ?: add(SMALL, {}, kind));
    SHOW(begin() ?: add(std::string("nonsense")));
    SHOW(begin() ?: CU(cuLinkAddData)(state, CU_JIT_INPUT_PTX, nullptr, 0, "", 0, nullptr, nullptr));
    SHOW(CU(cuLinkAddFile)(state, CU_JIT_INPUT_PTX, "no such file", 0, nullptr, nullptr));
    SHOW(load(std::string(".version 99.0\n.target sm_80\n.address_size 64\n")));
    SHOW(load(std::string(".version 8.8\n.target sm_100\n.address_size 64\n")));
}

void libraries() {
    cudaFree(nullptr);
    load_library(SMALL);
    GIVES(size, CU(cuLibraryGetManaged)(&address, &size, library, "both"));
    GIVES(size, CU(cuLibraryGetManaged)(&address, &size, library, "plain"));
    GIVES(size, CU(cuLibraryGetGlobal)(&address, &size, library, "both"));
    SHOW(CU(cuLibraryGetGlobal)(nullptr, nullptr, library, "plain"));
    SHOW(CU(cuModuleGetGlobal)(nullptr, nullptr, module, "plain"));
    SHOW(CU(cuModuleGetGlobal)(&address, &size, module, "k"));
    SHOW(CU(cuModuleUnload)(module));
    CU(cuLibraryGetKernel)(&kernel, library, "k"), CU(cuKernelGetFunction)(&function, kernel);
    const auto ROOM = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    GIVES(number, (CU(cuKernelSetAttribute)(ROOM, 60000, kernel, 0), CU(cuFuncGetAttribute)(&number, ROOM, function)));
    GIVES(number, (CU(cuFuncSetAttribute)(function, ROOM, 70000), CU(cuKernelGetAttribute)(&number, ROOM, kernel, 0)));
    GIVES(number, (CU(cuKernelSetAttribute)(ROOM, 80000, kernel, 0), CU(cuFuncGetAttribute)(&number, ROOM, function)));
    SHOW(CU(cuKernelSetCacheConfig)(kernel, CU_FUNC_CACHE_PREFER_L1, 99));
    CUcontext context;
    CU(cuCtxCreate)(&context, nullptr, 0, 0), CU(cuKernelGetFunction)(&function, kernel);
    GIVES(number, CU(cuFuncGetAttribute)(&number, ROOM, function));
    CU(cuCtxPopCurrent)(&context);
    load(SMALL), CU(cuModuleGetFunction)(&function, module, "k"), CU(cuCtxPushCurrent)(context);
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
    CU(cuCtxPopCurrent)(&context);
    SHOW(CU(cuModuleEnumerateFunctions)(&function, 0, module));
    SHOW(CU(cuModuleEnumerateFunctions)(&function, 5, module));
    int* outside;
    const char* name = "outside";
    cudaMallocHost(&outside, 4), *outside = 0;
    Options symbols = {{CU_JIT_GLOBAL_SYMBOL_NAMES, (size_t)&name}, {CU_JIT_GLOBAL_SYMBOL_ADDRESSES, (size_t)&outside}, {CU_JIT_GLOBAL_SYMBOL_COUNT, 1}};
    SHOW(load(BORROWER, symbols));
    SHOW(begin(symbols));
    SHOW(load_library(BORROWER, symbols));
}

void eager_loading() {
    setenv("CUDA_MODULE_LOADING", "EAGER", 1), cudaFree(nullptr);
    CUmoduleLoadingMode mode;
    GIVES(mode, CU(cuModuleGetLoadingMode)(&mode));
}

int main(int, char** arguments) {
    return run_topics(arguments, {TOPIC(code_options), TOPIC(every_option), TOPIC(logging), TOPIC(libraries), TOPIC(eager_loading)});
}
