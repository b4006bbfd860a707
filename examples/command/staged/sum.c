_Static_assert(LANES <= 64, "too many lanes");

float sum(const float *x, long n) {
    float lanes[LANES] = {0}, total = 0;
    for (long i = 0; i < n; i += LANES)
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += x[i + lane];
    for (int lane = 0; lane < LANES; lane++) total += lanes[lane];
    return total;
}
