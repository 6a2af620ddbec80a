// Principal variation search as a state machine. It stops whenever it needs the network's score of a position.
// So one kernel can search in thousands of games, and another can score all of their positions.
//
// Nothing is pruned or taken from the table on the principal variation. The root's score is therefore the network's
// score of the line's last position, which TD-Leaf needs.

constexpr int MAX_PLY = 28, MAX_MOVES = 96, TABLE_ENTRIES = 1024, REPETITION_PLIES = 16;
constexpr int INFINITE = 31000, MATE = 30000, MATE_BOUND = 29000;

// Margins in centipawns, which are per ply of depth where the name says so.
constexpr int REVERSE_FUTILITY_PER_PLY = 90, FUTILITY_BASE = 100, FUTILITY_PER_PLY = 110, EXCHANGE_PER_PLY = 70;
constexpr int DELTA_MARGIN = 200, TROUBLE_MARGIN = 120;

// Moves are tried in falling order of these numbers, to which histories and victims are added.
enum Order {
    POOR_QUIET = 20000,
    QUIET = 22000,
    LOSING_CAPTURE = 30000,
    KILLER = 45000,
    CAPTURE = 50000,
    TABLE_MOVE = 65000
};
constexpr int MAX_HISTORY = 8192, PAWN_THREAT_ORDER = 8000;

enum Bound { UPPER = 1, LOWER, EXACT };
enum Phase { REDUCED, SCOUT, FULL_WINDOW, NULL_MOVE };  // how a frame's current move is being searched
enum Next { PICK, RETURN, DESCEND };                    // what the search does next in a frame

struct Frame {
    Position position;
    Board leaf;             // of the best line, on the principal variation
    signed char leaf_sign;  // 1 if this frame's side is to move at the leaf, -1 if not, and 0 for a mate or a draw
    signed char depth;
    bool on_pv, in_check;
    u8 phase, moves_left, moves_seen;
    short alpha, beta, best, static_score;
    u16 move, best_move, killer;
    u32 moves[MAX_MOVES];  // order << 16 | move
};

struct alignas(8) Entry {
    u16 check, move;
    short score;
    u8 depth, bound;
};

struct Search {
    int ply;  // the frame that waits for its score
    int root_depth;
    int game_plies;  // before the root
    Frame frames[MAX_PLY];
    u32 keys[MAX_GAME_PLIES + MAX_PLY];  // of the game's positions, and then of the current line
    short history[2][KING + 1][64];
    Entry table[TABLE_ENTRIES];
};

DEVICE void aim(Frame& frame, int depth, int alpha, int beta, bool on_pv) {
    frame.depth = max(depth, 0);
    frame.alpha = alpha;
    frame.beta = beta;
    frame.on_pv = on_pv;
}

DEVICE Entry& entry_of(Search& search, u64 key) { return search.table[key % TABLE_ENTRIES]; }
DEVICE u16 check_of(u64 key) { return key >> 48; }

// By fifty moves, by material, or by a single repetition. It also notes the position's key.
DEVICE bool is_draw(Search& search, int ply, const Position& position, u64 key) {
    const Board& board = position.board;
    int here = search.game_plies + ply;
    search.keys[here] = key;
    for (int back = 4; back <= min(min((int)position.halfmoves, here), REPETITION_PLIES); back += 2)
        if (search.keys[here - back] == (u32)key) return true;
    bool cannot_mate = count(board.occupied()) <= 3 && !board.pawns() && !board.rooks_and_queens();
    return cannot_mate || position.halfmoves >= FIFTY_MOVES;
}

DEVICE void list_moves(Search& search, Frame& frame, const Position& position, u64 checks, int table_move) {
    const Board& board = position.board;
    u64 threatened = sideways(board.pawns() & ~board.own) >> 8;
    int listed = 0, killer = frame.killer;
    for_each_move(position, checks, frame.depth == 0 && !checks, QUEEN, [&](int move, int kind) {
        int order;
        if (move == table_move) {
            order = TABLE_MOVE;
        } else if (is_noisy(board, move)) {  // most valuable victim, least valuable attacker
            order = CAPTURE + 16 * board.kind_at(target(move)) + (KING - kind) + 64 * (flag(move) == QUEEN);
        } else if (move == killer) {
            order = KILLER;
        } else {
            int escape = (int)(threatened >> origin(move) & 1) - (int)(threatened >> target(move) & 1);
            order = QUIET + search.history[position.colour][kind][target(move)] +
                    (kind != PAWN) * escape * PAWN_THREAT_ORDER;
        }
        if (listed < MAX_MOVES) frame.moves[listed++] = (u32)order << 16 | move;
    });
    frame.moves_left = listed;
    frame.moves_seen = 0;
}

DEVICE bool may_pass(const Search& search, int ply) {
    const Frame& frame = search.frames[ply];
    const Board& board = frame.position.board;
    if (frame.on_pv || frame.in_check || frame.depth < 3 || frame.static_score < frame.beta) return false;
    return search.frames[ply - 1].phase != NULL_MOVE && board.own & ~(board.pawns() | board.kings());
}

// Begins a node whose static score has just arrived. With RETURN, `score` is the node's result.
DEVICE Next enter(Search& search, int ply, int static_score, int& score) {
    Frame& frame = search.frames[ply];
    const Position position = frame.position;
    const int depth = frame.depth, beta = frame.beta;
    u64 key = position.board.key();
    frame.leaf_sign = score = 0;
    if (is_draw(search, ply, position, key) && ply > 0) return RETURN;

    u64 checks = checkers(position.board);
    int best = -INFINITE, table_move = NO_MOVE;
    score = static_score;
    if ((depth == 0 && !checks) || ply == MAX_PLY - 1) {  // stand pat
        if (frame.on_pv) {
            frame.leaf = position.board;
            frame.leaf_sign = 1;
        }
        if (static_score >= beta || ply == MAX_PLY - 1) return RETURN;
        best = static_score;
        frame.alpha = max((int)frame.alpha, best);
    } else if (depth > 0) {
        const Entry entry = entry_of(search, key);
        if (entry.check == check_of(key)) {
            table_move = entry.move;
            if (!frame.on_pv && entry.depth >= depth && entry.bound & (entry.score >= beta ? LOWER : UPPER)) {
                score = entry.score;
                return RETURN;
            }
        }
        bool is_far_ahead = abs(beta) < MATE_BOUND && static_score - REVERSE_FUTILITY_PER_PLY * depth >= beta;
        if (is_far_ahead && !frame.on_pv && !checks) return RETURN;
    }

    frame.best = best;
    frame.best_move = NO_MOVE;
    frame.static_score = static_score;
    frame.in_check = checks != 0;
    list_moves(search, frame, position, checks, table_move);
    if (!may_pass(search, ply)) return PICK;
    Frame& child = search.frames[ply + 1];
    frame.phase = NULL_MOVE;
    child.position = position.turned();
    child.position.halfmoves = 0;  // no repetition reaches back past a null move
    aim(child, depth - 4, -beta, 1 - beta, false);
    return DESCEND;
}

// Ends a node, and stores its result.
DEVICE Next conclude(Search& search, int ply, int& score) {
    Frame& frame = search.frames[ply];
    score = frame.best;
    if (score == -INFINITE) {
        score = frame.in_check ? ply - MATE : 0;
        frame.leaf_sign = 0;
    } else if (frame.depth > 0 && abs(score) < MATE_BOUND) {
        u64 key = frame.position.board.key();
        Entry& entry = entry_of(search, key);
        u16 move = frame.best_move == NO_MOVE && entry.check == check_of(key) ? entry.move : frame.best_move;
        u8 bound = score >= frame.beta ? LOWER : frame.best_move == NO_MOVE ? UPPER : EXACT;
        entry = {check_of(key), move, (short)score, (u8)frame.depth, bound};
    }
    return RETURN;
}

DEVICE u32 take_best(Frame& frame) {
    int best = 0, last = --frame.moves_left;
    u32 taken = frame.moves[0];
    for (int index = 1; index <= last; index++) {
        if (frame.moves[index] > taken) {
            taken = frame.moves[index];
            best = index;
        }
    }
    frame.moves[best] = frame.moves[last];
    return taken;
}

// Late move pruning and futility pruning. A side that has not yet answered a threat goes on looking.
DEVICE bool are_quiet_moves_hopeless(const Frame& frame) {
    int depth = frame.depth;
    bool is_late = frame.moves_seen >= 3 + 2 * depth * depth && frame.best > frame.static_score - TROUBLE_MARGIN;
    bool is_futile = depth <= 5 && frame.static_score + FUTILITY_BASE + FUTILITY_PER_PLY * depth <= frame.alpha;
    return depth == 0 || is_late || is_futile;
}

// Delta pruning. With few pieces, one capture can change the result, so none is pruned.
DEVICE bool is_capture_hopeless(const Frame& frame, const Board& board, int move) {
    if (frame.depth > 0 || frame.in_check || flag(move) != PLAIN || count(board.occupied()) <= 7) return false;
    return frame.static_score + DELTA_MARGIN + 2 * worth(board.kind_at(target(move))) <= frame.alpha;
}

// A side in check loses no depth.
DEVICE int child_depth(const Search& search, int ply) {
    const Frame& frame = search.frames[ply];
    return frame.depth - 1 + (frame.in_check && frame.depth > 0 && ply < 2 * search.root_depth);
}

DEVICE int late_move_reduction(const Frame& frame, int order) {
    if (frame.depth < 3 || frame.moves_seen < 2 || frame.in_check) return 0;
    int for_lateness = 1 + (frame.moves_seen >= 6) + (frame.moves_seen >= 12 && frame.depth >= 5);
    return min(for_lateness + (order < POOR_QUIET) - frame.on_pv, frame.depth - 2);
}

// Makes the next move that is worth a search, or ends the node.
DEVICE Next pick(Search& search, int ply, int& score) {
    Frame &frame = search.frames[ply], &child = search.frames[ply + 1];
    const Position position = frame.position;
    const int depth = frame.depth;
    const bool prunes = frame.best > -MATE_BOUND && (depth == 0 || !(frame.on_pv || frame.in_check));
    while (frame.moves_left > 0) {
        u32 taken = take_best(frame);
        int move = taken & 0xFFFF, order = taken >> 16;
        bool is_quiet = !is_noisy(position.board, move);
        if (order != TABLE_MOVE) {
            if (prunes && is_quiet && are_quiet_moves_hopeless(frame)) break;
            if (prunes && is_capture_hopeless(frame, position.board, move)) continue;
            bool is_new_capture = order >= CAPTURE;
            int threshold = is_new_capture ? 0 : -EXCHANGE_PER_PLY * depth;
            if ((prunes || is_new_capture) && !exchange_gains(position.board, move, threshold)) {
                bool is_tried_later = is_new_capture && (depth > 0 || frame.in_check);
                if (is_tried_later) frame.moves[frame.moves_left++] = (u32)LOSING_CAPTURE << 16 | move;
                continue;
            }
        }
        Position after = position;
        if (!play(after, move)) continue;
        child.position = after;
        frame.move = move;
        bool is_full = frame.on_pv && (frame.moves_seen == 0 || depth <= 1);
        int reduction = is_quiet ? late_move_reduction(frame, order) : 0;
        frame.phase = is_full ? FULL_WINDOW : reduction > 0 ? REDUCED : SCOUT;
        aim(child, child_depth(search, ply) - reduction, is_full ? -frame.beta : -frame.alpha - 1, -frame.alpha,
            is_full);
        return DESCEND;
    }
    return conclude(search, ply, score);
}

DEVICE void learn_from_quiet_move(Search& search, Frame& frame, int score) {
    const Position& position = frame.position;
    short& history = search.history[position.colour][position.board.kind_at(origin(frame.move))][target(frame.move)];
    int change = score > frame.alpha ? min(400 * frame.depth, 2000) : -30 * frame.depth;
    history += change - history * abs(change) / MAX_HISTORY;
    if (score >= frame.beta) frame.killer = frame.move;
}

// Takes in the `score` that the frame's child has returned.
DEVICE Next absorb(Search& search, int ply, int& score) {
    Frame &frame = search.frames[ply], &child = search.frames[ply + 1];
    const int alpha = frame.alpha, beta = frame.beta;
    score = -score;
    if (frame.phase == NULL_MOVE) {
        score = min(score, MATE_BOUND - 1);
        return score >= beta ? RETURN : PICK;
    }
    if (score > alpha && (frame.phase == REDUCED || (frame.phase == SCOUT && frame.on_pv))) {
        bool is_full = ++frame.phase == FULL_WINDOW;
        aim(child, child_depth(search, ply), is_full ? -beta : -alpha - 1, -alpha, is_full);
        return DESCEND;
    }
    frame.moves_seen++;
    frame.best = max((int)frame.best, score);
    if (frame.depth > 0 && !is_noisy(frame.position.board, frame.move)) learn_from_quiet_move(search, frame, score);
    if (score <= alpha) return PICK;
    frame.alpha = score;
    frame.best_move = frame.move;
    if (frame.on_pv) {
        frame.leaf = child.leaf;
        frame.leaf_sign = -child.leaf_sign;
    }
    return score >= beta ? conclude(search, ply, score) : PICK;
}

// Searches on until frame `search.ply` needs a score. Returns true if the iteration has ended instead, with `score`.
DEVICE bool resume(Search& search, int static_score, int& score) {
    int ply = search.ply;
    Next next = enter(search, ply, static_score, score);
    while (next == PICK || (next == RETURN && ply > 0)) {
        if (next == RETURN) next = absorb(search, --ply, score);
        if (next == PICK) next = pick(search, ply, score);
    }
    search.ply = next == DESCEND ? ply + 1 : 0;
    return next == RETURN;
}

DEVICE void begin_iteration(Search& search, int depth) {
    search.ply = 0;
    search.root_depth = depth;
    aim(search.frames[0], depth, -INFINITE, INFINITE, true);
}
