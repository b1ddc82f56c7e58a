// Wrong calls that an H100 captures, and that warploom refuses at once.
#include "graph_questions.h"

void fill_of_pageable_memory() {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    ROW(("capture, end, instantiate"), cudaMemsetAsync(pageable, 0, 4, stream), cudaStreamEndCapture(stream, &graph),
        instantiate(graph));
}

int main(int, char** argument) { return ask(argument, {fill_of_pageable_memory}); }
