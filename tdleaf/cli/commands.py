"""Every command, with its flags."""

import dataclasses
from collections.abc import Mapping, Sequence

from tdleaf.cli.flags import Command, Flag
from tdleaf.config.settings import Config, Launch
from tdleaf.engine.constants import MAX_BUCKETS, MAX_HIDDEN

SETTINGS = {field.name: Flag.of_setting(field) for kind in (Launch, Config) for field in dataclasses.fields(kind)}


def _settings(names: str) -> list[Flag]:
    return [SETTINGS[name] for name in names.split()]


def _training(*first: Flag, but: Sequence[str] = ()) -> dict[str, list[Flag]]:
    """The flags of a command that trains, with its own `first`."""
    groups = {
        "Common": [*first, *_settings("minutes positions init_from roll_back workers gpus game runs_dir"), _CONFIG],
        "The network": _settings(
            "architecture hidden buckets king_buckets king_layout mirror patterns piece_values factoriser"
        ),
        "Self-play": _settings(
            "nodes depth max_plies adjudicate epsilon random_plies varied_starts start_positions seed"
        ),
        "Learning": _settings(
            "rule rule_args td_lambda root_targets optimizer loss learning_rate rate_schedule weight_decay replay "
            "batch_size samples_per_position buffer_size average_updates"
        ),
        "The cluster": _settings(
            "gradients_per_update gradient_delay local_steps max_staleness mode trainers ps wait_seconds "
            "allow_unprotected_ps allow_unchecked_volunteers"
        ),
        "Several networks": _settings("population opponents tuning"),
        "Rating and records": _settings("testers suites engines engine_movetime_ms checkpoint_seconds job verbose"),
    }
    return {title: [flag for flag in flags if flag.name not in but] for title, flags in groups.items()}


def _games(text: str, default: int | None = None) -> Flag:
    return Flag("games", int, text, default, low=1, high=10**8)


_CONFIG = Flag("config", str, "A TOML file of settings. Flags overrule it.")
_TOKEN_FILE = Flag("token_file", str, "A file that holds the token or invitation. Without it, TDLEAF_TOKEN is used.")
_GAME = Flag("game", str, "The game. It is needed for your own game, and where no player tells it.")
_RULE = Flag("rule", str, "The run's rule, if that is your own: FILE.py:NAME.")
_JSON = Flag("json", bool, "Print the result as JSON.")
_FORCE = Flag("force", bool, "Replace the file if it exists.")
_RUNS_DIR = SETTINGS["runs_dir"]
_PLAYERS = [_RUNS_DIR, _GAME]
_JOINING = [*_settings("wait_seconds allow_unprotected_ps"), _GAME]
_LIMITS = [
    Flag("nodes", int, "Search this many nodes a move.", low=1, high=10**12),
    Flag("depth", int, "Search to this depth.", low=1, high=100),
    Flag("movetime_ms", float, "Search this long for each move.", low=1, high=10**8),
]
_PACES = [*_LIMITS, Flag("tc", str, "A clock, as [MOVES/][MINUTES:]SECONDS[+INCREMENT].")]
_CONCURRENCY = Flag("concurrency", int, "Processes that play at once. Without it, one for each core.", low=1, high=1024)
_FEN = Flag("fen", str, "Chess: the position to start from.")
_MATCHES = {
    "Openings": [
        Flag("openings", str, "A PGN or EPD file of openings. Without it, they are random."),
        Flag("opening_plies", int, "Cut each of the file's games after this many plies.", low=0, high=10**4),
        Flag("shuffle_openings", bool, "Take the file's openings in a random order."),
        Flag("chess960", bool, "Play Chess960."),
        Flag("seed", int, "The seed of the openings and of the random player.", 0, low=0, high=2**62),
    ],
    "Other": [
        Flag("adjudicate_at", int, "End a game once both players see such a lead, or a dead draw.", low=1, high=10**4),
        Flag("pgn", str, "Add the games to this file."),
        _JSON,
        _CONCURRENCY,
        *_PLAYERS,
    ],
}
_WORKER = [*_settings("workers gpus"), *_JOINING, _RULE]
_TESTER = [*_settings("suites engines engine_movetime_ms"), *_JOINING]


def _command(
    name: str, arguments: str, summary: str, example: str, flags: Sequence[Flag] | Mapping[str, Sequence[Flag]]
) -> Command:
    """A command's code is the function `run` in the module of its own name, unless it shares a module."""
    shared = {"import": "export:run_import", "trainer": "worker:run_trainer", "bench": "suite:run_bench"}
    handler = shared.get(name, f"{name}:run")
    groups = flags if isinstance(flags, Mapping) else {"Flags": flags}
    return Command(f"tdleaf {name}", arguments, summary, handler, groups, example)


_SECTIONS = {
    "Train": (
        _command("train", "RUN", "Train on this machine. An existing run resumes.", "demo --minutes 3", _training()),
        _command(
            "status",
            "[RUN|HOST:PORT]",
            "Show how a run stands, or list the runs.",
            "demo",
            [_JSON, _RUNS_DIR, _TOKEN_FILE],
        ),
        _command(
            "report",
            "RUN...",
            "Write an HTML page about runs, or about a study.",
            "demo night --output both.html",
            [Flag("output", str, "The page to write. Without it, report.html."), *_PLAYERS],
        ),
    ),
    "Play and measure": (
        _command(
            "play",
            "[PLAYER]",
            "Play against a player in the terminal.",
            "demo --level 4",
            [
                Flag("level", int, "Chess: from 0, for a beginner, to 20, full strength.", 20, low=0, high=20),
                Flag("second", bool, "Take Black, or the second player's side."),
                Flag("score", bool, "Show the opponent's score with each of its moves."),
                _FEN,
                Flag("chess960", bool, "Play Chess960, from a random start or from --fen."),
                Flag("pgn", str, "Chess: add the game to this file.", "games.pgn"),
                *_LIMITS,
                *_PLAYERS,
            ],
        ),
        _command("uci", "[PLAYER]", "Be a UCI engine.", "demo", [_RUNS_DIR]),
        _command(
            "match",
            "PLAYER PLAYER",
            "Play a match, and give the first player's Elo.",
            "demo material --games 200 --nodes 2000",
            {
                "Common": [
                    _games("Games to play. Without it, 100, or as many as --sprt needs."),
                    Flag("sprt", str, "Stop when one of two differences in logistic Elo is shown."),
                ],
                "Limits (two values give each player its own)": [
                    dataclasses.replace(flag, takes_odds=True) for flag in _PACES
                ],
                **_MATCHES,
            },
        ),
        _command(
            "rate",
            "PLAYER...",
            "Play all against all, and list them on one scale.",
            "demo default reference --nodes 2000",
            {
                "Common": [
                    _games("Games between each two players.", 100),
                    Flag("anchor", tuple, "Fixes a player's Elo. Without it, reference or the first player is 0."),
                    *_PACES,
                ],
                **_MATCHES,
            },
        ),
        _command(
            "suite",
            "PLAYER FILE",
            "Score a player on an EPD test suite.",
            "demo sts.epd --movetime_ms 100",
            [*_LIMITS, _CONCURRENCY, _JSON, _RUNS_DIR],
        ),
        _command(
            "bench", "[PLAYER]", "Time the search, beside Stockfish if it is installed.", "demo", [_JSON, _RUNS_DIR]
        ),
    ),
    "Use several machines": (
        _command(
            "chief",
            "RUN",
            "Train, and let other machines join.",
            "big --minutes 60",
            _training(
                Flag("listen", str, "The address and port to open.", "0.0.0.0:2222"),
                Flag("new_token", bool, "Replace the run's token, so that the old one lets nobody in."),
                _TOKEN_FILE,
            ),
        ),
        _command(
            "worker", "HOST:PORT", "Add this machine's cores to a run.", "192.168.1.20:2222", [*_WORKER, _TOKEN_FILE]
        ),
        _command(
            "invite",
            "RUN [NAME]",
            "Make a token with which a friend can only play, or list them.",
            "big Ada",
            [Flag("revoke", bool, "Withdraw this volunteer's token, also from a running chief."), _JSON, _RUNS_DIR],
        ),
        _command(
            "trainer",
            "HOST:PORT",
            "Add a trainer, for volunteers or replay mode.",
            "192.168.1.20:2222",
            [SETTINGS["trainers"], *_JOINING, _RULE, _TOKEN_FILE],
        ),
        _command(
            "tester",
            "RUN|HOST:PORT",
            "Rate a live run, or a stopped run's checkpoints.",
            "demo",
            [*_TESTER, _RUNS_DIR, _TOKEN_FILE],
        ),
        _command(
            "doctor", "[HOST:PORT]", "Check this install, or each step of joining.", "192.168.1.20:2222", [_TOKEN_FILE]
        ),
        _command(
            "deploy",
            "kubernetes|slurm [RUN]",
            "Print what to submit to a scheduler.",
            "slurm big --hosts 4 --cores 32 --minutes 600",
            _training(
                Flag("hosts", int, "Worker pods, or Slurm nodes.", 4, low=1, high=10_000),
                Flag("cores", int, "Cores for each host.", 4, low=1, high=1024),
                Flag("image", str, "Kubernetes: the image that the Dockerfile built.", "tdleaf:latest"),
                but=["roll_back"],
            ),
        ),
    ),
    "Study and exchange": (
        _command(
            "explain",
            "PLAYER",
            "Show how TD-Leaf(λ) learns from one game, ply by ply.",
            "default --plies 4",
            [
                _FEN,
                Flag("plies", int, "Plies to play.", 6, low=2, high=100),
                Flag("depth", int, "Search to this depth.", 3, low=1, high=12),
                SETTINGS["td_lambda"],
                *_PLAYERS,
            ],
        ),
        _command(
            "compare",
            "STUDY",
            "Train with different settings, and rate the results.",
            "lambdas --vary td_lambda=0.5,0.9 --minutes 2",
            _training(
                Flag("vary", tuple, "A setting and the values to compare. May be repeated."),
                Flag("seeds", int, "Runs for each choice of settings.", 3, low=1, high=100),
                _games("Games that rate each run's last network.", 200),
                Flag("match_nodes", int, "Chess: nodes a move in those games.", 1000, low=1, high=10**8),
                _JSON,
                but=["job", "roll_back"],
            ),
        ),
        _command(
            "selfplay",
            "PLAYER FILE",
            "Add games to a .pgn file, or positions to a .bf or .txt file.",
            "default games.pgn --games 100",
            [
                _games("Games to play.", 100),
                Flag("nodes", int, "Nodes a move. The search finishes its iteration.", 5000, low=1, high=10**8),
                Flag("max_plies", int, "Cut a game short after this many plies.", 600, low=2, high=10_000),
                *_settings("epsilon random_plies varied_starts start_positions"),
                Flag("seed", int, "Makes the games repeatable. Without it, they are new each time.", low=0, high=2**62),
                _CONCURRENCY,
                _RUNS_DIR,
            ],
        ),
        _command(
            "distil",
            "PLAYER OUT",
            "Train a plain NNUE to give a player's values.",
            "default plain.safetensors --hidden 384",
            [
                Flag("hidden", int, "Hidden units for each side's view.", 384, low=1, high=MAX_HIDDEN),
                Flag("buckets", int, "Output buckets. Without it, 8, or with --nomirror 1.", low=1, high=MAX_BUCKETS),
                *_settings("king_buckets king_layout mirror"),
                Flag("minutes", float, "Train this long.", 5.0, low=1e-3, high=10**6),
                _games("Games of the closing match against the teacher.", 200),
                _FORCE,
                _RUNS_DIR,
            ],
        ),
        _command(
            "export",
            "PLAYER [FILE]",
            "Write a network as .safetensors, .nnue or .onnx.",
            "demo demo.safetensors",
            [_FORCE, *_PLAYERS],
        ),
        _command(
            "import",
            "FILE.nnue OUT",
            "Convert a network from bullet's layout to .safetensors.",
            "quantised.nnue net.safetensors --hidden 384 --buckets 8",
            [
                Flag("hidden", int, "Hidden units for each side's view.", low=1, high=MAX_HIDDEN),
                Flag("buckets", int, "Output buckets.", 1, low=1, high=MAX_BUCKETS),
                Flag("king_layout", str, "The king bucket of each square from a1: 32 for files a to d, or all 64."),
                Flag("mirror", bool, "The inputs are mirrored, or with --nomirror not. Most files show which."),
                Flag("scales", str, "The integers that stand for 1, in the hidden and the output layer.", "255,64"),
                Flag("output_order", str, "What the output weights are grouped by. Most files show that."),
                Flag("positions", int, "What it has learned from, for a fork's schedules.", low=0, high=10**15),
                _FORCE,
            ],
        ),
    ),
}
COMMANDS = {command.program.removeprefix("tdleaf "): command for section in _SECTIONS.values() for command in section}


def _classic(script: str, summary: str, role: str, groups: Mapping[str, Sequence[Flag]]) -> Command:
    arguments, example = "RUN CHIEF_IP WORKER_IP TESTER_IP", "big 10.0.0.1 10.0.0.2 10.0.0.3"
    return Command(f"python {script}", arguments, summary, f"{role}:run_classic", groups, example)


CLASSIC = {
    "chief": _classic("chief.py", "Train, and let in the listed hosts.", "chief", _training(_TOKEN_FILE)),
    "worker": _classic("worker_train_distributed.py", "Join as workers.", "worker", {"Flags": [*_WORKER, _TOKEN_FILE]}),
    "tester": _classic("tester.py", "Join as a tester.", "tester", {"Flags": [*_TESTER, _TOKEN_FILE]}),
}


def overview() -> str:
    lines = [
        "Usage: tdleaf COMMAND [flags]",
        "",
        "Learns chess by TD-Leaf(λ) self-play. To begin: tdleaf train demo --minutes 3",
    ]
    for title, commands in _SECTIONS.items():
        lines += ["", f"{title}:", *(f"  {each.usage.removeprefix('tdleaf '):<32}{each.summary}" for each in commands)]
    return "\n".join(
        [
            *lines,
            "",
            "A PLAYER is a run (RUN, RUN@latest, RUN@UPDATE, RUN@NETWORK), a weights file, default,",
            "reference, material, random or uci:COMMAND. `tdleaf COMMAND --help` lists a command's flags.",
        ]
    )
