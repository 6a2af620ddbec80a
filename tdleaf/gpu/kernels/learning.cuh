// One optimiser step: draw a batch, compute the gradient of the cross-entropy, and descend it.

// The tensors of `nn/architectures/nnue.py`, in their order. Gradients have the same layout.
struct Tensors {
    float input[KING_BUCKETS * FEATURES][HIDDEN];
    float hidden_bias[HIDDEN];
    float output[BUCKETS][2][HIDDEN];
    float output_bias[BUCKETS];
};

// What a sample passes from one kernel to the next. `learner.py` knows its size.
struct Sample {
    u16 rows[2][MAX_PIECES];  // of the input weights, for the mover's view and the other's
    int pieces, bucket;
    float target;
    float slope;  // of the batch's mean loss, in this sample's logit
    float sums[2][HIDDEN];
};

// Draws from the newest `window` samples of the ring.
KERNEL draw_batch(i64 batch_size, Sample* batch, const Board* boards, const float* targets, i64 capacity,
                  const u64* counts, i64 window, i64 seed) {
    if (thread_index() >= batch_size) return;
    Random random = {mixed(seed + thread_index())};
    u64 slot = (counts[SAMPLES] - 1 - random.below(window)) % capacity;
    const Board board = boards[slot];
    Sample& sample = batch[thread_index()];
    sample.pieces = count(board.occupied());
    sample.bucket = output_bucket(board);
    sample.target = targets[slot];
    for (int side = 0; side < 2; side++) {
        const Board view = view_of(board, side);
        int listed = 0, first_row = FEATURES * king_bucket(view);
        for (u64 squares = view.occupied(); squares; squares &= squares - 1)
            sample.rows[side][listed++] = first_row + feature(view, lowest(squares));
    }
}

DEVICE float clipped(float sum) { return fminf(fmaxf(sum, 0), 1); }

// A warp for each sample.
KERNEL forward(i64 batch_size, Sample* batch, const Tensors* weights, Tensors* gradients, double* summed_loss) {
    if (warp_index() >= batch_size) return;
    Sample& sample = batch[warp_index()];
    const int pieces = sample.pieces, bucket = sample.bucket;
    float logit = 0;
    for (int side = 0; side < 2; side++) {
        float sums[HIDDEN / WARP];
        for (int at = 0; at < HIDDEN / WARP; at++) sums[at] = weights->hidden_bias[at * WARP + lane()];
        for (int piece = 0; piece < pieces; piece++) {
            const float* row = weights->input[sample.rows[side][piece]] + lane();
            for (int at = 0; at < HIDDEN / WARP; at++) sums[at] += row[at * WARP];
        }
        for (int at = 0; at < HIDDEN / WARP; at++) {
            sample.sums[side][at * WARP + lane()] = sums[at];
            logit += clipped(sums[at]) * clipped(sums[at]) * weights->output[bucket][side][at * WARP + lane()];
        }
    }
    logit = warp_sum(logit) + weights->output_bias[bucket];
    if (!is_last_lane()) return;
    sample.slope = (tanhf(logit / 2) - sample.target) / (2 * batch_size);
    float softplus = fmaxf(logit, 0) + log1pf(expf(-fabsf(logit)));
    atomicAdd(summed_loss, (double)(softplus - logit * (sample.target + 1) / 2));
    atomicAdd(gradients->output_bias + bucket, sample.slope);
}

// A warp for each sample. Most units are off, and add nothing.
KERNEL backward(i64 batch_size, const Sample* batch, const Tensors* weights, Tensors* gradients) {
    if (warp_index() >= batch_size) return;
    const Sample& sample = batch[warp_index()];
    const int pieces = sample.pieces, bucket = sample.bucket;
    for (int side = 0; side < 2; side++) {
        for (int unit = lane(); unit < HIDDEN; unit += WARP) {
            float sum = sample.sums[side][unit];
            if (sum <= 0) continue;
            atomicAdd(&gradients->output[bucket][side][unit], sample.slope * clipped(sum) * clipped(sum));
            if (sum > 1) continue;
            float slope = sample.slope * weights->output[bucket][side][unit] * 2 * sum;
            atomicAdd(&gradients->hidden_bias[unit], slope);
            for (int piece = 0; piece < pieces; piece++)
                atomicAdd(&gradients->input[sample.rows[side][piece]][unit], slope);
        }
    }
}

struct Term {
    int offset;
    float factor;
};

// The factoriser, in either direction. Each row of `result` is a weighted sum of rows of `source`, clipped to `limit`.
// Row `r` begins at `offsets[r]`, and its terms are those from `starts[r]` to `starts[r + 1]`.
KERNEL sum_rows(i64 rows, i64 width, const int* offsets, const int* starts, const Term* terms, const float* source,
                float* result, float limit) {
    if (thread_index() >= rows * width) return;
    int row = (int)thread_index() / (int)width, column = (int)thread_index() % (int)width;
    float sum = 0;
    for (int at = starts[row]; at < starts[row + 1]; at++) sum += terms[at].factor * source[terms[at].offset + column];
    result[offsets[row] + column] = fminf(fmaxf(sum, -limit), limit);
}

// AdamW, as `agents/optimiser.py` has it. `steps` counts this one. The first `decayed` parameters shrink by `decay`.
KERNEL adam_step(i64 size, float* parameters, const float* gradient, float* first_moments, float* second_moments,
                 float steps, float beta_2, float rate, i64 decayed, float decay) {
    const i64 at = thread_index();
    if (at >= size) return;
    first_moments[at] += (1 - BETA_1) * (gradient[at] - first_moments[at]);
    second_moments[at] += (1 - beta_2) * (gradient[at] * gradient[at] - second_moments[at]);
    float spread = sqrtf(second_moments[at]) + EPSILON;
    float ahead = BETA_1 * first_moments[at] + (1 - BETA_1) * gradient[at];
    parameters[at] -= rate * ahead / (1 - powf(BETA_1, steps)) / spread;
    if (at < decayed) parameters[at] *= decay;
}
