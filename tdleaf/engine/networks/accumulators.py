"""The hidden layer that every architecture has. Its sums are updated move by move, and only when a node is scored.

Each side views the board from its own end. Most networks mirror that view, so that the side's king is on files a to d.
The king's square also chooses a king bucket, which is a set of input weights.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import without_lowest
from tdleaf.engine.constants import LANES, OUTPUT_SHIFT
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.moves import en_passant_victim, flag, new_piece, origin, target
from tdleaf.engine.position import king_square, occupancy, unpack
from tdleaf.engine.simd import Ints, accumulate, all_ints, load, minus, plus, shorts_at, store, total, weigh
from tdleaf.engine.state import FeatureLists, Frame, Network, Position, State, WordRows, Words

_FLIP_FILES, _FLIP_RANKS = 7, 56
_NOTHING = c.FEATURES  # the feature whose weights are all zero
_ADDED, _REMOVED = 0, 1


@inline
def orientation(view: int, king: int, mirrored_files: int) -> int:
    """What to XOR a square with, to get the square as the viewer sees it."""
    return (_FLIP_RANKS if view == c.BLACK else 0) | (_FLIP_FILES if king & mirrored_files else 0)


@inline
def piece_feature(piece: int, square: int, view: int, flip: int) -> int:
    """Own pawn, enemy pawn, own knight and so on, with 64 squares each."""
    return 64 * (piece ^ view) + (square ^ flip)


@inline
def output_bucket(net: Network, p: Position) -> int:
    return net.bucket[popcount(occupancy(p))]


@inline
def _king_zone(net: Network, view: int, king: int) -> int:
    """Twice the king bucket, plus 1 if the view is mirrored. A king that changes its zone changes every feature."""
    return 2 * net.king_bucket[king ^ orientation(view, king, net.mirrored_files)] + (king & net.mirrored_files != 0)


@inline
def _row(net: Network, zone: int, feature: int) -> int:
    return ((zone >> 1) * (c.FEATURES + 1) + feature) * net.hidden


@inline
def _sums_offset(net: Network, ply: int, view: int) -> int:
    return (2 * ply + view) * net.hidden


@kernel
def _refresh(s: State, net: Network, ply: int, view: int) -> None:
    """The cache holds the sums of the last position in each king zone, so only the pieces that differ cost time."""
    frame, rows, hidden = s.frames[ply], shorts_at(s.rows_address, s.rows_size), net.hidden
    p = frame.position
    king = king_square(p, view)
    flip, zone = orientation(view, king, net.mirrored_files), _king_zone(net, view, king)
    slot, added, removed = 2 * zone + view, 0, 0
    is_new = s.cached_boards[slot, new_piece(c.KING, view)] == 0
    for piece in range(c.EMPTY):
        now = p.kinds[piece >> 1] & p.colours[piece & 1]
        arrived, left = now & ~s.cached_boards[slot, piece], s.cached_boards[slot, piece] & ~now
        s.cached_boards[slot, piece] = now
        while arrived:
            s.changed_rows[_ADDED, added] = _row(net, zone, piece_feature(piece, lowest_square(arrived), view, flip))
            added, arrived = added + 1, without_lowest(arrived)
        while left:
            s.changed_rows[_REMOVED, removed] = _row(net, zone, piece_feature(piece, lowest_square(left), view, flip))
            removed, left = removed + 1, without_lowest(left)
    for lane in range(0, hidden, LANES):
        sums = load(net.hidden_bias, lane) if is_new else load(s.cached_sums, slot * hidden + lane)
        for index in range(added):
            sums = plus(sums, load(rows, s.changed_rows[_ADDED, index] + lane))
        for index in range(removed):
            sums = minus(sums, load(rows, s.changed_rows[_REMOVED, index] + lane))
        store(s.cached_sums, slot * hidden + lane, sums)
        store(s.accumulators, _sums_offset(net, ply, view) + lane, sums)
    frame.linear[view] = 0
    squares = occupancy(p) if net.kernel != c.NNUE_KERNEL else 0
    while squares:
        frame.linear[view] += net.linear[
            piece_feature(p.board[lowest_square(squares)], lowest_square(squares), view, flip)
        ]
        squares = without_lowest(squares)
    frame.fresh[view] = True


@inline
def _update(s: State, net: Network, ply: int, view: int, weights: int, has_linear: bool) -> Ints:
    """Makes the sums from the parent's, and weighs them in the same pass with the output weights at `weights`."""
    frame, rows, hidden = s.frames[ply], shorts_at(s.rows_address, s.rows_size), net.hidden
    king, end = king_square(frame.position, view), target(frame.move)
    flip, zone = orientation(view, king, net.mirrored_files), _king_zone(net, view, king)
    left = arrived = taken = _NOTHING
    captures = frame.captured != c.EMPTY
    if frame.move != c.NO_MOVE:
        left = piece_feature(frame.moved, origin(frame.move), view, flip)
        arrived = piece_feature(frame.position.board[end], end, view, flip)
        victim_square = en_passant_victim(end) if flag(frame.move) == c.EN_PASSANT else end
        taken = piece_feature(frame.captured, victim_square, view, flip) if captures else _NOTHING
    if has_linear:
        change = net.linear[arrived] - net.linear[left] - net.linear[taken]
        frame.linear[view] = s.frames[ply - 1].linear[view] + change
    frame.fresh[view] = True
    left, arrived, taken = _row(net, zone, left), _row(net, zone, arrived), _row(net, zone, taken)
    before, after, weighed = _sums_offset(net, ply - 1, view), _sums_offset(net, ply, view), all_ints(0)
    for lane in range(0, hidden, LANES):
        sums = plus(load(s.accumulators, before + lane), minus(load(rows, arrived + lane), load(rows, left + lane)))
        if captures:
            sums = minus(sums, load(rows, taken + lane))
        store(s.accumulators, after + lane, sums)
        weighed = accumulate(weighed, weigh(sums, load(net.output, weights + lane)))
    return weighed


@inline
def _needs_refresh(net: Network, frame: Frame, view: int) -> bool:
    move = frame.move
    if flag(move) == c.CASTLING:
        return True
    is_king_move = frame.moved == new_piece(c.KING, view) and move != c.NO_MOVE
    return is_king_move and _king_zone(net, view, origin(move)) != _king_zone(net, view, target(move))


@kernel
def _catch_up(s: State, net: Network, ply: int, view: int) -> None:
    known = ply
    while not s.frames[known].fresh[view]:
        if known == 0 or _needs_refresh(net, s.frames[known], view):
            _refresh(s, net, known, view)
        else:
            known -= 1
    for step in range(known + 1, ply + 1):
        _update(s, net, step, view, 0, True)


@inline
def _weighed_view(s: State, net: Network, ply: int, view: int, weights: int, has_linear: bool) -> Ints:
    """The usual case is one ordinary move after a position whose sums are known."""
    if ply > 0 and not _needs_refresh(net, s.frames[ply], view):
        if not s.frames[ply - 1].fresh[view]:
            _catch_up(s, net, ply - 1, view)
        return _update(s, net, ply, view, weights, has_linear)
    _catch_up(s, net, ply, view)
    sums, weighed = _sums_offset(net, ply, view), all_ints(0)
    for lane in range(0, net.hidden, LANES):
        weighed = accumulate(weighed, weigh(load(s.accumulators, sums + lane), load(net.output, weights + lane)))
    return weighed


@inline
def hidden_score(s: State, net: Network, ply: int, has_linear: bool) -> int:
    """The output layer's score for the side to move, in 1/256 centipawn. `has_linear` also updates `frame.linear`."""
    p = s.frames[ply].position
    bucket = output_bucket(net, p)
    ours = _weighed_view(s, net, ply, p.side & 1, 2 * bucket * net.hidden, has_linear)
    theirs = _weighed_view(s, net, ply, (p.side ^ 1) & 1, (2 * bucket + 1) * net.hidden, has_linear)
    return (total(accumulate(ours, theirs)) * net.output_scale >> OUTPUT_SHIFT) + net.output_bias[bucket]


@inline
def list_pieces(p: Position, view: int, flip: int, first: int, features: FeatureLists, row: int, place: int) -> None:
    """Fills the first 32 columns with the features of the pieces. The king bucket's features begin at `first`."""
    squares = occupancy(p)
    for index in range(popcount(squares)):
        square = lowest_square(squares)
        features[row, place, index] = first + piece_feature(p.board[square], square, view, flip)
        squares = without_lowest(squares)
    for index in range(popcount(occupancy(p)), c.MAX_PIECES):
        features[row, place, index] = c.NO_FEATURE


@entry_point
def list_nnue_inputs(s: State, packed: WordRows, features: FeatureLists, buckets: Words, mirrored_files: int) -> None:
    """Fills [positions, 2, 32] with the mover's features, then the other's. `buckets` are by the king's square."""
    p = s.frames[0].position
    for row in range(len(packed)):
        unpack(packed[row], p)
        for place in range(2):
            view = p.side ^ place
            king = king_square(p, view)
            flip = orientation(view, king, mirrored_files)
            list_pieces(p, view, flip, c.FEATURES * buckets[king ^ flip], features, row, place)
