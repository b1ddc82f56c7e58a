// Where a kernel that launches kernels may stand.
#include "graph_questions.h"

__device__ __noinline__ void launch_child(int* cell, int amount) { add<<<1, 1>>>(cell, amount); }
__global__ void parent(int* cell, int amount) { add<<<1, 1>>>(cell, amount); }
__global__ void indirect_parent(int* cell, int amount) { launch_child(cell, amount); }
__global__ void asks_for_device(int* cell, int) { cudaGetDevice(cell + 1); }

void* const KERNELS[] = {(void*)add, (void*)parent, (void*)indirect_parent, (void*)asks_for_device};

Parameters running(void* kernel) {
    Parameters asked = parameters_of(KERNEL, nullptr);
    return asked->kernel.func = kernel, asked;
}

void updates() {
    cudaGraphExecUpdateResultInfo info;
    for (int from = 0; from < 2; from++)
        for (int to = 0; to < 4; to++) {
            add_node(other = new_graph(), running(KERNELS[to])), add_node(graph = new_graph(), running(KERNELS[from]));
            ROW(("update %d to %d", from, to), instantiate(graph), cudaGraphExecUpdate(executable, other, &info),
                info.result, (clear(), launch()), read_back());
            ROW(("and back"), cudaGraphExecUpdate(executable, graph, &info), info.result);
            ROW(("set the node"), instantiate(graph), cudaGraphExecNodeSetParams(executable, node, running(KERNELS[to])));
        }
}

void beside_a_parent() {
    cudaGraphExecUpdateResultInfo info;
    add_node(other = new_graph(), running(KERNELS[1])), add_node(other, running(KERNELS[1]), {node});
    add_node(graph = new_graph(), running(KERNELS[1])), add_node(graph, running(KERNELS[0]), {node});
    ROW(("a second parent"), instantiate(graph), cudaGraphExecUpdate(executable, other, &info), info.result);
}

void places() {
    for (int index = 0; index < 4; index++) {
        cudaGraphInstantiateParams asked = {cudaGraphInstantiateFlagDeviceLaunch};
        add_node(graph = new_graph(), running(KERNELS[index]));
        ROW(("device launch of %d", index), cudaGraphInstantiateWithParams(&executable, graph, &asked), asked.result_out);
        Parameters condition = parameters_of(CONDITIONAL, graph = new_graph());
        cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, condition), asked = {};
        ROW(("in a body"), add_node(condition->conditional.phGraph_out[0], running(KERNELS[index])),
            cudaGraphInstantiateWithParams(&executable, graph, &asked), asked.result_out);
        ROW(("cooperative"), cudaLaunchCooperativeKernel(KERNELS[index], 1, 1, arguments), cudaDeviceSynchronize());
    }
}

int main(int, char** argument) { return ask(argument, {updates, beside_a_parent, places}); }
