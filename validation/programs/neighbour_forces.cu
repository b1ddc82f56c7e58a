// Molecular forces over neighbour lists: gathered doubles, with divisions, exp and erfc.
#include "../../workloads/programs/workload.h"

constexpr int NEIGHBOURS = 24;

__global__ void forces(int count, const double4_32a* __restrict__ atoms, const unsigned* __restrict__ lists, double* out) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    double4_32a own = atoms[at];
    double x = 0, y = 0, z = 0;
    for (int i = 0; i < NEIGHBOURS; ++i) {
        double4_32a other = atoms[(at + 1 + lists[i * count + at] % 600) % count];
        double dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z, squared = dx * dx + dy * dy + dz * dz;
        if (squared > 2.5) continue;
        double distance = sqrt(squared), force = own.w * other.w * (erfc(distance) / distance + exp(-squared)) / squared;
        x += force * dx, y += force * dy, z += force * dz;
    }
    out[at] = x, out[count + at] = y, out[2 * count + at] = z;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int count = size(1024, 40960, 1 << 20);
    std::vector<float> places = Rng(1).floats(4 * count);
    DeviceArray<double> atoms(std::vector<double>(places.begin(), places.end())), out(3 * count);
    DeviceArray<unsigned> lists(Rng(2).words(NEIGHBOURS * count));
    forces<<<count / 128, 128>>>(count, (double4_32a*)atoms.ptr, lists.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
