// Programs that exit while work is still queued. The first argument chooses one.
#include <cuda.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

__global__ void await(volatile int* flag) { while (!*flag) {} }
__global__ void raise_flag(volatile int* flag) { *flag = 1; }
__global__ void give_up_late(volatile int* flag, int most) {
    for (int tries = 0; tries < most && !*flag; ++tries) {}
}

int* flag;

void stream_waits() {
    int (*wait_value)(cudaStream_t, void*, unsigned, unsigned);
    cudaGetDriverEntryPointByVersion("cuStreamWaitValue32", (void**)&wait_value, 12000, cudaEnableDefault);
    wait_value(nullptr, flag, 1, CU_STREAM_WAIT_VALUE_EQ);
    raise_flag<<<1, 1>>>(flag);
}

void each_device_waits() {
    for (int device : {0, 1}) cudaSetDevice(device), await<<<1, 1>>>(flag);
}

void one_device_releases_the_other() {
    await<<<1, 1>>>(flag);
    cudaSetDevice(1), give_up_late<<<1, 1>>>(flag, 20000), raise_flag<<<1, 1>>>(flag);
}

void exits_within_a_wait() {
    signal(SIGALRM, [](int) { exit(0); });
    await<<<1, 1>>>(flag), alarm(1), cudaDeviceSynchronize();
}

void host_function_comes_too_late() {
    give_up_late<<<1, 1>>>(flag, 20000), cudaLaunchHostFunc(nullptr, [](void*) { pause(); }, nullptr);
    raise_flag<<<1, 1>>>(flag), _exit(0);
}

std::map<std::string, std::function<void()>> cases = {
    {"finite", [] { give_up_late<<<1, 1>>>(flag, 8000000), printf("%d\n", getpid()), fflush(stdout); }},
    {"one_device_releases_the_other", one_device_releases_the_other},
    {"kernel_waits", [] { await<<<1, 1>>>(flag); }},
    {"stream_waits", stream_waits},
    {"each_device_waits", each_device_waits},
    {"exits_within_a_wait", exits_within_a_wait},
    {"host_function_comes_too_late", host_function_comes_too_late},
};

int main(int, char** names) {
    cudaHostAlloc(&flag, 4, cudaHostAllocPortable), *flag = 0;
    cases.at(names[1])();
}
