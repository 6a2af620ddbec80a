// Self-play, with one thread for each game. A finished game becomes TD-Leaf samples in the replay buffer.

constexpr int MAX_DEPTH = 14, DECISIVE_PLIES = 4, SPARE_NODES = 3000;

enum Count { SAMPLES, POSITIONS, GAMES, NODES, TD_ERROR_PPM };  // as in `buffer.py`

// One move of a game. `score` is for the side that moved.
struct Ply {
    Board root, leaf;
    int score, leaf_sign, root_is_quiet;
};

// `self_play.py` reads this part of a game for its checks.
struct Record {
    Ply plies[MAX_GAME_PLIES];
    int length;
    float final;  // the result or the last value, for the side that would move next
};

struct Game {
    Record record;
    Search search;
    Random random;
    int nodes;
    u64 all_nodes;
    int decisive_score, longest;
    int streak;  // plies in a row with a decisive score; positive if the side that moved last is ahead
};

// A position to start from, and the number of random plies to play from it.
struct Setup {
    Packed position;
    i64 plies;
};

// A ring of samples. Targets are values for the side to move.
struct Buffer {
    Board* boards;
    float* targets;
    u64 capacity;

    DEVICE void put(u64 serial, const Board& board, float value) const {
        boards[serial % capacity] = board;
        targets[serial % capacity] = value;
    }
};

DEVICE float value_of(int centipawns) { return tanhf(centipawns / (2.0f * CENTIPAWNS_PER_LOGIT)); }

// Each of these returns whether the game goes on.

DEVICE bool end_game(Game& game, float final) {
    game.record.final = final;
    return false;
}

DEVICE bool cut_short(Game& game) {
    const Record& record = game.record;
    return end_game(game, record.length ? -value_of(record.plies[record.length - 1].score) : 0);
}

DEVICE bool make_best_move(Game& game, int score) {
    Search& search = game.search;
    Frame& root = search.frames[0];
    bool is_quiet = !root.in_check && !is_noisy(root.position.board, root.best_move);
    game.record.plies[game.record.length] = {root.position.board, root.leaf, score, root.leaf_sign, is_quiet};
    search.game_plies = ++game.record.length;
    int sign = (score >= game.decisive_score) - (score <= -game.decisive_score);
    game.streak = sign * (max(-sign * game.streak, 0) + 1);
    game.nodes = 0;
    play(root.position, root.best_move);
    if (score == MATE - 1) return end_game(game, -1);
    if (is_draw(search, 0, root.position, root.position.board.key())) return end_game(game, 0);
    if (abs(game.streak) >= DECISIVE_PLIES || game.record.length >= game.longest) return cut_short(game);
    begin_iteration(search, 1);
    return true;
}

// Takes the score that the search has waited for. No iteration starts past `soft_nodes`.
DEVICE bool advance(Game& game, int static_score, i64 soft_nodes) {
    Search& search = game.search;
    int score;
    game.all_nodes++;
    if (++game.nodes > SPARE_NODES + HARD_NODES_FACTOR * soft_nodes) return cut_short(game);
    if (!resume(search, static_score, score)) return true;
    if (search.frames[0].best_move == NO_MOVE) return end_game(game, search.frames[0].in_check ? -1 : 0);
    if (game.nodes >= soft_nodes || search.root_depth == MAX_DEPTH || abs(score) > MATE_BOUND)
        return make_best_move(game, score);
    begin_iteration(search, search.root_depth + 1);
    return true;
}

DEVICE void ask_for_score(const Game& game, Query& query) {
    const Position& position = game.search.frames[game.search.ply].position;
    query.board = position.board;
    query.colour = position.colour;
}

KERNEL search_on(i64 games, Game* all_games, Query* queries, i64 soft_nodes) {
    if (thread_index() >= games) return;
    Game& game = all_games[thread_index()];
    Query& query = queries[thread_index()];
    if (!query.is_wanted) return;
    query.is_wanted = advance(game, query.score, soft_nodes);
    ask_for_score(game, query);
}

// TD-Leaf(lambda), as `agents/rules.py` has it. Each leaf learns its lambda-return, and a quiet root may learn too.
DEVICE void store_samples(const Record& record, float td_lambda, bool root_targets, const Buffer& buffer, u64* counts) {
    u64 samples = 0;
    for (int at = 0; at < record.length; at++)
        samples += (record.plies[at].leaf_sign != 0) + (root_targets && record.plies[at].root_is_quiet);
    u64 serial = atomicAdd(counts + SAMPLES, samples);
    float next_value = record.final, next_target = record.final, td_errors = 0;  // for the side that moves next
    for (int at = record.length - 1; at >= 0; at--) {
        const Ply ply = record.plies[at];
        float value = value_of(ply.score), lambda_return = -next_target;
        td_errors += fabsf(-next_value - value);
        next_value = value;
        next_target = (1 - td_lambda) * value + td_lambda * lambda_return;
        if (ply.leaf_sign) buffer.put(serial++, ply.leaf, ply.leaf_sign * lambda_return);
        if (root_targets && ply.root_is_quiet) buffer.put(serial++, ply.root, next_target);
    }
    atomicAdd(counts + POSITIONS, (u64)record.length);
    atomicAdd(counts + GAMES, (u64)(record.length > 0));
    atomicAdd(counts + TD_ERROR_PPM, (u64)(1e6f * td_errors));
}

// Stops early where there is no legal move. Such a game ends at once, and counts for nothing.
DEVICE Position wander(Position position, int plies, Random& random) {
    for (; plies > 0; plies--) {
        Position chosen = position;
        int legal_moves = 0;
        for_each_move(position, checkers(position.board), false, QUEEN, [&](int move, int) {
            Position after = position;
            if (play(after, move) && random.below(++legal_moves) == 0) chosen = after;
        });
        position = chosen;
    }
    return position;
}

DEVICE void begin_game(Game& game, const Setup& setup, bool adjudicates) {
    Random& random = game.random;
    game.search.frames[0].position = wander(unpacked(setup.position), setup.plies, random);
    bool plays_out = !adjudicates || random.below(PLAYED_OUT_ONE_IN) == 0;
    game.decisive_score = plays_out ? INFINITE : LEAST_DECISIVE + random.below(MOST_DECISIVE - LEAST_DECISIVE);
    game.longest = plays_out ? MAX_GAME_PLIES : min(LONG_GAME_PLIES, MAX_GAME_PLIES);
    game.record.length = game.search.game_plies = game.nodes = game.all_nodes = game.streak = 0;
    begin_iteration(game.search, 1);
}

// Stores each finished game, and begins a new one in its place. Memory that is all zeros counts as a finished game.
KERNEL replace_finished_games(i64 games, Game* all_games, Query* queries, const Setup* setups, i64 setup_count,
                              i64 seed, i64 adjudicates, float td_lambda, i64 root_targets, Board* boards,
                              float* targets, i64 capacity, u64* counts) {
    if (thread_index() >= games || queries[thread_index()].is_wanted) return;
    Game& game = all_games[thread_index()];
    store_samples(game.record, td_lambda, root_targets, {boards, targets, (u64)capacity}, counts);
    atomicAdd(counts + NODES, game.all_nodes);
    game.random.state = mixed(seed + thread_index());
    begin_game(game, setups[game.random.below(setup_count)], adjudicates);
    ask_for_score(game, queries[thread_index()]);
    queries[thread_index()].is_wanted = true;
}

// For samples that were made on the CPU.
KERNEL add_samples(i64 samples, const Packed* packed, const float* values, Board* boards, float* targets, i64 capacity,
                   u64* counts) {
    if (thread_index() >= samples) return;
    Buffer buffer = {boards, targets, (u64)capacity};
    buffer.put(atomicAdd(counts + SAMPLES, 1ull), unpacked(packed[thread_index()]).board, values[thread_index()]);
}

KERNEL report_sizes(i64* sizes) {
    if (thread_index() > 0) return;
    sizes[0] = sizeof(Game);
    sizes[1] = sizeof(Query);
    sizes[2] = 2 * sizeof(Accumulator);
}
