// Plane rotations. With scalars in the host's memory, blas/rotations.py constructs them instead.
#include "matrices.cuh"

// A modified rotation's form says which entries of its matrix are stored.
constexpr int IDENTITY = -2, WHOLE = -1, OFF_DIAGONAL = 0, DIAGONAL = 1;

// Multiplies each (x, y) by a 2 x 2 matrix.
KERNEL(rotate)(Matrix x, Matrix y, Index count, Scalar form_at, Scalar h11_at, Scalar h21_at, Scalar h12_at, Scalar h22_at) {
    Real form = real(form_at.at());
    if (form == IDENTITY) return;
    Number h11 = form == OFF_DIAGONAL ? number(1) : h11_at.at(), h21 = form > OFF_DIAGONAL ? number(-1) : h21_at.at();
    Number h22 = form == OFF_DIAGONAL ? number(1) : h22_at.at(), h12 = form > OFF_DIAGONAL ? number(1) : h12_at.at();
    bool is_real = !h21_at.format.is_complex;  // then a NaN in one part of a number stays out of the other
    auto times = [=](Number h, Number v) { return is_real ? number(real(h) * real(v), real(h) * imaginary(v)) : h * v; };
    for (Index row = thread_number(); row < count; row += thread_count()) {
        Number first = x.at(row, 0), second = y.at(row, 0);
        x.set(row, 0, times(h11, first) + times(h12, second));
        y.set(row, 0, times(h21, first) + times(h22, second));
    }
}

KERNEL(construct_rotation)(Number *a_at, Number *b_at, Real *cosine, Number *sine) {
    if (thread_number()) return;
    Number a = *a_at, b = *b_at;
    double a_size = hypot(double(real(a)), double(imaginary(a))), b_size = hypot(double(real(b)), double(imaginary(b)));
    double length = hypot(a_size, b_size);
#if IS_COMPLEX
    Number phase = number(real(a) / a_size, imaginary(a) / a_size);
    *a_at = a_size ? phase * number(length) : b;
    *cosine = a_size ? a_size / length : 0;
    *sine = a_size ? phase * number(real(b) / length, -imaginary(b) / length) : number(1);
#else
    double result = length ? copysign(length, double(a_size > b_size ? a : b)) : 0;
    double c = length ? a / result : 1, s = length ? b / result : 0;
    *a_at = result, *b_at = a_size > b_size || !length ? s : c ? 1 / c : 1, *cosine = c, *sine = s;
#endif
}

#if !IS_COMPLEX
KERNEL(construct_modified_rotation)(Real *d1_at, Real *d2_at, Real *x_at, const Real *y_at, Real *parameters) {
    if (thread_number()) return;
    constexpr double GAMMA = 4096;
    double d1 = *d1_at, d2 = *d2_at, x = *x_at, y = *y_at, weight_x = d1 * x * x, weight_y = d2 * y * y;
    if (d1 >= 0 && d2 * y == 0) {
        parameters[0] = IDENTITY;
        return;
    }
    int form = WHOLE;
    double h[2][2] = {}, scales[2] = {}, length = 0;
    if (d1 >= 0 && fabs(weight_x) > fabs(weight_y)) {
        double growth = 1 + weight_y / weight_x;
        form = OFF_DIAGONAL, h[0][0] = h[1][1] = 1, h[0][1] = d2 * y / (d1 * x), h[1][0] = -y / x;
        scales[0] = d1 / growth, scales[1] = d2 / growth, length = x * growth;
    } else if (d1 >= 0 && weight_y > 0) {
        double growth = 1 + weight_x / weight_y;
        form = DIAGONAL, h[0][0] = d1 * x / (d2 * y), h[0][1] = 1, h[1][0] = -1, h[1][1] = x / y;
        scales[0] = d2 / growth, scales[1] = d1 / growth, length = y * growth;
    }
    for (int row = 0; row < 2; row++) {
        double &scale = scales[row];
        while (scale && isfinite(scale) && (fabs(scale) <= 1 / (GAMMA * GAMMA) || fabs(scale) >= GAMMA * GAMMA)) {
            double factor = fabs(scale) > 1 ? GAMMA : 1 / GAMMA;
            form = WHOLE, h[row][0] *= factor, h[row][1] *= factor, scale /= factor * factor, length *= row ? 1 : factor;
        }
    }
    *d1_at = scales[0], *d2_at = scales[1], *x_at = length, parameters[0] = form;
    if (form != OFF_DIAGONAL) parameters[1] = h[0][0], parameters[4] = h[1][1];
    if (form != DIAGONAL) parameters[2] = h[1][0], parameters[3] = h[0][1];
}
#endif
