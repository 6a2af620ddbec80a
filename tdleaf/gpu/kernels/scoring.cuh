// The quantised NNUE. A warp scores one game's position, and gives the same centipawns as the CPU engine.
//
// Each game keeps one accumulator for each colour. It is brought up to date by the squares that differ from the last
// board that was scored, whatever moves led there.

// A word holds two units, as low + high * 65536. So one 32-bit addition adds both.
constexpr int WORDS_PER_LOAD = HIDDEN % (8 * WARP) == 0 ? 4 : 1, LOADS_PER_ROW = HIDDEN / 2 / WORDS_PER_LOAD;

struct alignas(4 * WORDS_PER_LOAD) Units {
    u32 words[WORDS_PER_LOAD];
};

struct Row {
    Units loads[LOADS_PER_ROW];
};

// `self_play.py` fills this.
struct Network {
    i64 output_scale, padding;
    i64 output_bias[MAX_BUCKETS];
    Row hidden_bias;
    Row output[BUCKETS][2];
    Row input[KING_BUCKETS * FEATURES];
};

struct Query {
    Board board;
    int colour;
    int is_wanted;  // 0 while the game is over
    int score;
};

struct Accumulator {
    Board view;
    Row sums;
};

DEVICE int low_unit(u32 word) { return (short)word; }
DEVICE int high_unit(u32 word) { return (int)(word + 0x8000) >> 16; }

// From one side's end of the board. Most networks mirror it, so that the side's king is on files a to d.
DEVICE Board view_of(const Board& board, bool is_other_side) {
    Board view = is_other_side ? board.turned() : board;
    return view.king() & MIRRORED_FILES ? view.mirrored() : view;
}

DEVICE int king_bucket(const Board& view) { return KING_BUCKET_BY_SQUARE[view.king()]; }
DEVICE int output_bucket(const Board& board) { return BUCKET_BY_PIECES[count(board.occupied())]; }

// Own pawn, enemy pawn, own knight and so on, with 64 squares each.
DEVICE int feature(const Board& view, int square) {
    return 64 * (2 * (view.kind_at(square) - PAWN) + !(view.own & bit(square))) + square;
}

// One lane's share of a row, in registers.
struct Share {
    static constexpr int LOADS = LOADS_PER_ROW / WARP;
    Units loads[LOADS];

    DEVICE void read(const Row& row) {
        for (int at = 0; at < LOADS; at++) loads[at] = row.loads[at * WARP + lane()];
    }

    DEVICE void write(Row& row) const {
        for (int at = 0; at < LOADS; at++) row.loads[at * WARP + lane()] = loads[at];
    }

    template <int SIGN> DEVICE void add_pieces(const Row* rows, const Board& view, u64 squares) {
        for (; squares; squares &= squares - 1) {
            Share piece;
            piece.read(rows[feature(view, lowest(squares))]);
            for (int at = 0; at < LOADS; at++)
                for (int word = 0; word < WORDS_PER_LOAD; word++)
                    loads[at].words[word] += (u32)SIGN * piece.loads[at].words[word];
        }
    }

    // SCReLU, times the output weights.
    DEVICE int weighed(const Row& output) const {
        Share weights;
        weights.read(output);
        u32 total = 0;
        for (int at = 0; at < LOADS; at++) {
            for (int word = 0; word < WORDS_PER_LOAD; word++) {
                u32 sums = loads[at].words[word], weight = weights.loads[at].words[word];
                int low = max(0, min(low_unit(sums), ACTIVATION_ONE)),
                    high = max(0, min(high_unit(sums), ACTIVATION_ONE));
                total += low * low * low_unit(weight) + high * high * high_unit(weight);
            }
        }
        return total;
    }
};

DEVICE Share updated_sums(const Network& network, const Accumulator& kept, const Board& view, bool may_reuse) {
    const Row* rows = network.input + FEATURES * king_bucket(view);
    const Board old = kept.view;
    u64 changed = (old.own ^ view.own) | (old.bit0 ^ view.bit0) | (old.bit1 ^ view.bit1) | (old.bit2 ^ view.bit2);
    bool reuses = may_reuse && count(changed) < count(view.occupied()) && king_bucket(old) == king_bucket(view);
    Share sums;
    sums.read(reuses ? kept.sums : network.hidden_bias);
    sums.add_pieces<-1>(rows, old, reuses ? changed & old.occupied() : 0);
    sums.add_pieces<1>(rows, view, reuses ? changed & view.occupied() : view.occupied());
    return sums;
}

// `may_reuse` is 0 when the network is new. Every game must then have a board, even if it wants no score.
KERNEL score_positions(i64 games, Query* queries, Accumulator* accumulators, const Network* network, i64 may_reuse) {
    if (warp_index() >= games) return;
    const Query query = queries[warp_index()];
    if (!query.is_wanted && may_reuse) return;
    Accumulator* by_colour = accumulators + 2 * warp_index();
    int bucket = output_bucket(query.board);
    i64 total = 0;
    for (int side = 0; side < 2; side++) {
        Accumulator& kept = by_colour[query.colour ^ side];
        Share sums = updated_sums(*network, kept, view_of(query.board, side), may_reuse);
        sums.write(kept.sums);
        total += sums.weighed(network->output[bucket][side]);
    }
    total = warp_sum(total);
    if (!is_last_lane()) return;
    for (int side = 0; side < 2; side++) by_colour[query.colour ^ side].view = view_of(query.board, side);
    i64 fine = (total * network->output_scale >> OUTPUT_SHIFT) + network->output_bias[bucket];
    int centipawns = (fine + (1 << (LINEAR_SHIFT - 1))) >> LINEAR_SHIFT;
    queries[warp_index()].score = max(-MAX_EVAL, min(centipawns, MAX_EVAL));
}
