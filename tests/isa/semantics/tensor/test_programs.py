from tests.support.programs import compile_cuda, simulate
from warploom.device.images.tensor_maps import TensorDescription, encode_tensor_map

ENCODER = r"""
#include <cudaTypedefs.h>
#include <cstdio>
template <class F> F find(const char* name) {
    void* found;
    cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault);
    return F(found);
}
int main() {
    cudaFree(0);
    CUtensorMap map;
    cuuint64_t sizes[] = {32, 5, 6, 2}, strides[] = {64, 320, 1920};
    int lower[] = {-1, -2}, upper[] = {1, 0};
    cuuint32_t steps[] = {1, 2, 1, 1};
    for (int rank : {2, 1 << 30, 4})
        printf("%d ", find<PFN_cuTensorMapEncodeIm2col_v12000>("cuTensorMapEncodeIm2col")(
            &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, rank, (void*)1024, sizes, strides, lower, upper, 16, 24, steps,
            CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA));
    printf("%d ", find<PFN_cuTensorMapReplaceAddress_v12000>("cuTensorMapReplaceAddress")(&map, (void*)4096));
    for (int i = 0; i < 128; ++i) printf("%02x", ((unsigned char*)&map)[i]);
}
"""


def test_a_program_encodes_an_im2col_map_and_moves_it():
    tensor = TensorDescription(6, (32, 5, 6, 2), (64, 320, 1920), (16, 24), (1, 2, 1, 1), 0, 2, 3, 1, (-1, -2), (1, 0))
    assert simulate(compile_cuda(ENCODER)).stdout == f"1 1 0 0 {encode_tensor_map(tensor, 4096).hex()}"
