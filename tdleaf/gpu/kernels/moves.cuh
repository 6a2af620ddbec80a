// Moves: listing them, making them, and static exchange evaluation.
// A move is origin | target << 6 | flag << 12. Flags KNIGHT to QUEEN are promotions. Castling's target is the rook.

enum Flag { PLAIN, EN_PASSANT = 6, CASTLING };

constexpr int NO_MOVE = 0;

DEVICE int new_move(int origin, int target, int flag) { return origin | target << 6 | flag << 12; }
DEVICE int origin(int move) { return move & 63; }
DEVICE int target(int move) { return move >> 6 & 63; }
DEVICE int flag(int move) { return move >> 12; }

// A capture or a promotion.
DEVICE bool is_noisy(const Board& board, int move) {
    return flag(move) == PLAIN ? (board.occupied() & bit(target(move))) != 0 : flag(move) != CASTLING;
}

DEVICE int castled_king(int king, int rook) { return rook > king ? 6 : 2; }
DEVICE int castled_rook(int king, int rook) { return rook > king ? 5 : 3; }
DEVICE u64 span(int one, int other) { return bit(max(one, other) + 1) - bit(min(one, other)); }

DEVICE bool can_castle(const Board& board, int king, int rook) {
    u64 others = board.occupied() ^ bit(king) ^ bit(rook), path = span(king, castled_king(king, rook));
    if (others & (path | span(rook, castled_rook(king, rook)))) return false;
    for (; path; path &= path - 1)
        if (attackers(board, lowest(path), others) & board.enemy()) return false;
    return true;
}

// Where a piece other than the king must go to answer a check: onto the checker, or between it and the king.
DEVICE u64 answers_to(const Board& board, u64 checks) {
    if (count(checks) != 1) return checks ? 0 : ~0ull;
    u64 occupied = board.occupied();
    u64 diagonals = bishop_attacks(board.king(), occupied), lines = rook_attacks(board.king(), occupied);
    if (diagonals & checks) return checks | (diagonals & bishop_attacks(lowest(checks), occupied));
    return lines & checks ? checks | (lines & rook_attacks(lowest(checks), occupied)) : checks;
}

DEVICE u64 pawn_targets(const Position& position, int square, u64 answers, bool only_noisy) {
    u64 empty = ~position.board.occupied(), ahead = bit(square) << 8;
    u64 pushes = ahead & empty;
    pushes |= (pushes & RANK_3) << 8 & empty;
    u64 targets = (sideways(ahead) & position.board.enemy()) | (only_noisy ? pushes & RANK_8 : pushes);
    return (targets & answers) | (position.en_passant ? sideways(ahead) & bit(position.en_passant) : 0);
}

DEVICE u64 piece_attacks(int kind, int square, u64 occupied) {
    if (kind == KNIGHT) return knight_attacks(square);
    if (kind == KING) return king_attacks(square);
    return (kind == ROOK ? 0 : bishop_attacks(square, occupied)) |
           (kind == BISHOP ? 0 : rook_attacks(square, occupied));
}

// Calls `take(move, kind)` for each pseudo-legal move. Pawns promote to `least_promotion` and all above it.
template <class Take>
DEVICE void for_each_move(const Position& position, u64 checks, bool only_noisy, int least_promotion, Take take) {
    const Board& board = position.board;
    u64 answers = answers_to(board, checks), open = only_noisy ? board.enemy() : ~board.own;
    for (u64 pieces = board.own; pieces; pieces &= pieces - 1) {
        int from = lowest(pieces), kind = board.kind_at(from);
        u64 targets = kind == PAWN
                          ? pawn_targets(position, from, answers, only_noisy)
                          : piece_attacks(kind, from, board.occupied()) & open & (kind == KING ? ~0ull : answers);
        for (; targets; targets &= targets - 1) {
            int to = lowest(targets);
            if (kind == PAWN && bit(to) & RANK_8)
                for (int promotion = QUEEN; promotion >= least_promotion; promotion--)
                    take(new_move(from, to, promotion), kind);
            else take(new_move(from, to, kind == PAWN && to == position.en_passant ? (int)EN_PASSANT : PLAIN), kind);
        }
    }
    for (u64 rooks = only_noisy || checks ? 0 : position.own_castling; rooks; rooks &= rooks - 1)
        if (can_castle(board, board.king(), lowest(rooks))) take(new_move(board.king(), lowest(rooks), CASTLING), KING);
}

// Makes a pseudo-legal move, and turns the board. Returns false, and spoils the position, if the move is illegal.
DEVICE bool play(Position& position, int move) {
    Board& board = position.board;
    int from = origin(move), to = target(move), kind = board.kind_at(from);
    u64 touched = bit(from) | bit(to);
    position.halfmoves = kind == PAWN || is_noisy(board, move) ? 0 : position.halfmoves + 1;
    position.own_castling &= kind == KING ? 0 : (u8)~touched;
    position.enemy_castling &= (u8)(~touched >> 56);
    board.clear(flag(move) == EN_PASSANT ? touched | bit(to - 8) : touched);
    if (flag(move) == CASTLING) {
        board.put(castled_king(from, to), KING);
        board.put(castled_rook(from, to), ROOK);
    } else {
        board.put(to, flag(move) == PLAIN || flag(move) == EN_PASSANT ? kind : flag(move));
    }
    if (checkers(board)) return false;
    position = position.turned();
    if (kind == PAWN && to - from == 16) position.en_passant = (to - 8) ^ 56;
    return true;
}

// In centipawns. Each hexadecimal digit is one Kind's worth in pawns.
DEVICE int worth(int kind) { return 100 * (0x0953310 >> 4 * kind & 15); }

// One of the cheapest of the `pieces`, as a set.
DEVICE u64 cheapest(const Board& board, u64 pieces) {
    u64 rooks = board.rooks_and_queens() & ~board.bit0;
    if (pieces & board.pawns()) pieces &= board.pawns();
    else if (pieces & board.minors()) pieces &= board.minors();
    else if (pieces & rooks) pieces &= rooks;
    else if (pieces & ~board.kings()) pieces &= ~board.kings();
    return pieces & ~(pieces - 1);
}

// Whether `move` wins at least `threshold` when each side recaptures with its cheapest piece, or stops.
DEVICE bool exchange_gains(const Board& board, int move, int threshold) {
    if (flag(move) != PLAIN) return threshold <= 0;
    int square = target(move), balance = worth(board.kind_at(square)) - threshold;
    if (balance < 0) return false;
    balance -= worth(board.kind_at(origin(move)));
    u64 occupied = board.occupied() ^ bit(origin(move));
    bool enemy_is_next = true;  // whoever is next must capture, or else lose the exchange
    while (balance < 0) {
        u64 pending = attackers(board, square, occupied) & occupied, side = enemy_is_next ? ~board.own : board.own;
        u64 taker = cheapest(board, pending & side);
        if (!taker || (taker & board.kings() && pending & ~side)) break;
        occupied ^= taker;
        enemy_is_next = !enemy_is_next;
        balance = -balance - 1 - worth(board.kind_at(lowest(taker)));
    }
    return enemy_is_next;
}

template <int DEPTH> __device__ __noinline__ u64 perft(const Position& position) {
    u64 leaves = 0;
    for_each_move(position, checkers(position.board), false, KNIGHT, [&](int move, int) {
        Position child = position;
        if (play(child, move)) leaves += perft<DEPTH - 1>(child);
    });
    return leaves;
}

template <> __device__ __noinline__ u64 perft<0>(const Position&) { return 1; }

// For the checks: the number of legal lines of PERFT_DEPTH plies.
KERNEL count_lines(i64 positions, const Packed* packed, u64* counts) {
    if (thread_index() < positions) counts[thread_index()] = perft<PERFT_DEPTH>(unpacked(packed[thread_index()]));
}
