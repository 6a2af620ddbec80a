"""What a search leaves behind: its principal variation, and for TreeStrap the scores of inner nodes."""

from tdleaf.engine.intrinsics import shift_right, wrapping_times
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.position import pack
from tdleaf.engine.state import MAX_TREE_NODES, State


@inline
def end_line(s: State, ply: int, static: bool) -> None:
    """The best line stops here: with the network's score if `static`, else in a mate or a draw."""
    s.frames[ply].pv_length, s.frames[ply].pv_static = 0, static


@kernel
def extend_line(s: State, ply: int, move: int) -> None:
    frame, child = s.frames[ply], s.frames[ply + 1]
    frame.pv[0] = move
    for index in range(child.pv_length):
        frame.pv[index + 1] = child.pv[index]
    frame.pv_length, frame.pv_static = child.pv_length + 1, child.pv_static


@kernel
def publish_root(s: State, score: int, beta: int, nodes: int) -> None:
    """Makes the root's line the result, so that an iteration that is cut short still counts."""
    root = s.frames[0]
    for index in range(root.pv_length):
        s.pv[index] = root.pv[index]
    s.pv_length = root.pv_length
    s.score = score
    s.is_lower_bound = score >= beta
    s.pv_static = root.pv_static and score < beta
    s.best_nodes = nodes


@kernel
def log_tree_node(s: State, ply: int, score: int, bound: int) -> None:
    """Reservoir sampling, so that a long game's nodes are kept from all its phases alike."""
    p, slot = s.frames[ply].position, s.tree_seen
    s.tree_seen += 1
    if slot >= MAX_TREE_NODES:
        slot = shift_right(wrapping_times(p.key, 2 * s.tree_seen + 1), 1) % s.tree_seen
    if slot < MAX_TREE_NODES:
        node = s.tree[slot]
        pack(p, node.position)
        node.score, node.bound = score, bound
