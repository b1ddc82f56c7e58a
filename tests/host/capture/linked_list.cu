// Pointers in parameters, in memory and in a variable. linked_list.checkpoint is its second launch, on an H100:
//     nvcc -O2 -arch=sm_90 linked_list.cu -o linked_list && warploom capture --checkpoint walk@1 ./linked_list
#include <cstdio>

struct Node {
    Node *next;
    int value;
};

__constant__ int weight = 1;
__device__ int walks;
__device__ int *sums;

extern "C" __global__ void walk(Node *nodes, int *counter, int *pinned) {
    for (Node *node = nodes + threadIdx.x; node; node = node->next) sums[threadIdx.x] += node->value * weight;
    if (threadIdx.x == 0) *pinned = ++*counter + walks;
}

int main() {
    Node host[64], *nodes;
    int three = 3, *counter, *totals, *pinned, first;
    cudaMalloc(&nodes, sizeof host);
    cudaMalloc(&totals, 64 * sizeof(int));
    cudaMallocHost(&pinned, sizeof(int));
    for (int i = 0; i < 64; i++) host[i] = {i < 61 ? nodes + i + 3 : nullptr, i * i};
    cudaMemcpy(nodes, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemset(totals, 0, 64 * sizeof(int));
    cudaMemcpyToSymbol(weight, &three, sizeof three);
    cudaMemcpyToSymbol(sums, &totals, sizeof totals);
    cudaGetSymbolAddress((void **)&counter, walks);
    for (int i = 0; i < 3; i++) walk<<<1, 64>>>(nodes, counter, pinned);
    cudaMemcpy(&first, totals, sizeof first, cudaMemcpyDeviceToHost);
    printf("%d %d\n", first, *pinned);
    return cudaGetLastError();
}
