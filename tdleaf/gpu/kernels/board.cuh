// A chess board for one thread. It is always seen by the side to move, so no code branches on colour.
// Attacks are computed and not looked up, because on a card arithmetic is cheaper than memory.

enum Kind { NO_PIECE, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING };

constexpr u64 FILE_A = 0x0101010101010101, FILE_H = FILE_A << 7;
constexpr u64 RANK_1 = 0xFF, RANK_3 = RANK_1 << 16, RANK_8 = RANK_1 << 56;

DEVICE u64 bit(int square) { return 1ull << square; }
DEVICE int count(u64 squares) { return __popcll(squares); }
DEVICE int lowest(u64 squares) { return __ffsll(squares) - 1; }
DEVICE u64 shifted(u64 squares, int by) { return by >= 0 ? squares << by : squares >> -by; }
DEVICE u64 sideways(u64 squares) { return (squares & ~FILE_A) >> 1 | (squares & ~FILE_H) << 1; }

DEVICE u64 ranks_flipped(u64 squares) {
    return (u64)__byte_perm((u32)squares, 0, 0x0123) << 32 | __byte_perm((u32)(squares >> 32), 0, 0x0123);
}

DEVICE u64 files_flipped(u64 squares) { return __brevll(ranks_flipped(squares)); }

struct alignas(16) Board {
    u64 own;               // the pieces of the side to move, which plays up the board
    u64 bit0, bit1, bit2;  // the three bits of each square's Kind

    DEVICE u64 occupied() const { return bit0 | bit1 | bit2; }
    DEVICE u64 enemy() const { return occupied() ^ own; }
    DEVICE u64 pawns() const { return bit0 & ~bit1 & ~bit2; }
    DEVICE u64 knights() const { return bit1 & ~bit0 & ~bit2; }
    DEVICE u64 minors() const { return bit1 & ~bit2; }
    DEVICE u64 kings() const { return bit1 & bit2; }
    DEVICE u64 bishops_and_queens() const { return bit0 & (bit1 | bit2); }
    DEVICE u64 rooks_and_queens() const { return bit2 & ~bit1; }
    DEVICE int king() const { return lowest(kings() & own); }

    DEVICE int kind_at(int square) const {
        return (bit0 >> square & 1) | (bit1 >> square & 1) << 1 | (bit2 >> square & 1) << 2;
    }

    // As the other side sees it.
    DEVICE Board turned() const {
        return {ranks_flipped(enemy()), ranks_flipped(bit0), ranks_flipped(bit1), ranks_flipped(bit2)};
    }

    DEVICE Board mirrored() const {
        return {files_flipped(own), files_flipped(bit0), files_flipped(bit1), files_flipped(bit2)};
    }

    DEVICE void clear(u64 squares) {
        own &= ~squares;
        bit0 &= ~squares;
        bit1 &= ~squares;
        bit2 &= ~squares;
    }

    DEVICE void put(int square, u64 kind, bool is_own = true) {
        own |= (u64)is_own << square;
        bit0 |= (kind & 1) << square;
        bit1 |= (kind >> 1 & 1) << square;
        bit2 |= (kind >> 2) << square;
    }

    DEVICE u64 key() const { return mixed(mixed(mixed(mixed(own) ^ bit0) ^ bit1) ^ bit2); }
};

// Hyperbola quintessence: subtracting the slider from the blockers flips the squares up to the nearest one.
DEVICE u64 slide(int square, u64 occupied, u64 line) {
    line &= ~bit(square);
    u64 upward = (occupied & line) - bit(square);
    u64 downward = __brevll(__brevll(occupied & line) - bit(63 - square));
    return (upward ^ downward) & line;
}

DEVICE u64 bishop_attacks(int square, u64 occupied) {
    int rank = square >> 3, file = square & 7;
    return slide(square, occupied, shifted(0x8040201008040201, 8 * (rank - file))) |
           slide(square, occupied, shifted(0x0102040810204080, 8 * (rank + file - 7)));
}

DEVICE u64 rook_attacks(int square, u64 occupied) {
    return slide(square, occupied, FILE_A << (square & 7)) | slide(square, occupied, RANK_1 << (square & 56));
}

// The next two shift a pattern to the square, and drop what has wrapped around the board's edge.
DEVICE u64 near_files(int square) { return square & 4 ? ~(FILE_A * 0x03) : ~(FILE_A * 0xC0); }
DEVICE u64 knight_attacks(int square) { return shifted(0xA1100110A, square - 18) & near_files(square); }
DEVICE u64 king_attacks(int square) { return shifted(0x070507, square - 9) & near_files(square); }

// The pieces of both sides that attack `square`, were `occupied` the occupied squares.
DEVICE u64 attackers(const Board& board, int square, u64 occupied) {
    u64 beside = sideways(bit(square));
    return (board.pawns() & ((beside >> 8 & board.own) | (beside << 8 & ~board.own))) |
           (knight_attacks(square) & board.knights()) | (king_attacks(square) & board.kings()) |
           (bishop_attacks(square, occupied) & board.bishops_and_queens()) |
           (rook_attacks(square, occupied) & board.rooks_and_queens());
}

DEVICE u64 checkers(const Board& board) { return attackers(board, board.king(), board.occupied()) & ~board.own; }

struct Position {
    Board board;
    u8 own_castling, enemy_castling;  // a bit for the file of each rook that may castle, which serves Chess960 too
    u8 en_passant;                    // the square, or 0
    u8 halfmoves;
    u8 colour;  // of the side to move; only the caches need it

    DEVICE Position turned() const {
        return {board.turned(), enemy_castling, own_castling, 0, halfmoves, (u8)(colour ^ 1)};
    }
};

// The CPU engine's four words. `engine/constants.py` describes them.
struct Packed {
    u64 occupied, pieces[2], details;
};

DEVICE Position unpacked(const Packed& packed) {
    Position position = {};
    int index = 0;
    for (u64 squares = packed.occupied; squares; squares &= squares - 1, index++) {
        int piece = packed.pieces[index / 16] >> 4 * (index % 16) & 15;
        position.board.put(lowest(squares), PAWN + piece / 2, piece % 2 == 0);
    }
    position.own_castling = (u8)(packed.details >> CASTLING_SHIFT);
    position.enemy_castling = (u8)(packed.details >> (CASTLING_SHIFT + 8));
    position.halfmoves = min((int)(packed.details >> HALFMOVES_SHIFT & 0xFFFF), FIFTY_MOVES);
    if (packed.details & 1) position = position.turned();
    int passed = packed.details >> EN_PASSANT_SHIFT & 127;
    position.en_passant = passed < 64 ? 40 + passed % 8 : 0;
    return position;
}
