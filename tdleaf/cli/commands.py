"""Every command, with its flags."""

import dataclasses

from tdleaf.cli.flags import Command, Flag
from tdleaf.config.settings import Config, Launch

SETTINGS = {field.name: Flag.of_setting(field) for kind in (Launch, Config) for field in dataclasses.fields(kind)}
_TRAINING = [
    Flag("config", str, "A TOML file of settings; flags overrule it."),
    *(flag for flag in SETTINGS.values() if flag.name != "networks"),
]
_TOKEN = Flag("token", str, "The join token; or set TDLEAF_TOKEN.")
_GAME = Flag("game", str, "The game; needed for your own, and where no player tells it.")
_RULE = Flag("rule", str, "The run's rule, if that is your own: FILE.py:NAME.")
_JSON = Flag("json", bool, "Print the result as JSON.")
_RUNS_DIR = SETTINGS["runs_dir"]
_WAIT = SETTINGS["wait_seconds"]
_PLAYERS = [_RUNS_DIR, _GAME]
_LIMITS = [
    Flag("nodes", int, "Search this many nodes a move.", low=1, high=10**12),
    Flag("depth", int, "Search to this depth.", low=1, high=100),
    Flag("movetime_ms", float, "Search this long for each move.", low=1, high=10**8),
]
_PACES = [*_LIMITS, Flag("tc", str, "A clock, as [MOVES/][MINUTES:]SECONDS[+INCREMENT].")]
_CONCURRENCY = Flag("concurrency", int, "Processes that play at once; one for each usable core.", low=1, high=1024)
_SEED = Flag("seed", int, "Seeds the openings and the random player.", 0, low=0, high=2**62)
_FEN = Flag("fen", str, "Chess: the position to start from.")
_GAMES = Flag("games", int, "", low=1, high=10**8)
_MATCHES = [
    Flag("openings", str, "A PGN or EPD file of openings; else they are generated."),
    Flag("opening_plies", int, "Cut each of the file's games after this many moves of both sides.", low=0, high=10**4),
    Flag("shuffle_openings", bool, "Take the file's openings in a random order."),
    Flag("chess960", bool, "Play Chess960."),
    Flag("pgn", str, "Add the games to this file."),
    _SEED,
    _CONCURRENCY,
    _JSON,
    *_PLAYERS,
]
_WORKER = [SETTINGS["workers"], _WAIT, _GAME, _RULE]
_TESTER = [SETTINGS["suites"], SETTINGS["engines"], SETTINGS["engine_movetime_ms"], _WAIT, _GAME]


def _command(name: str, arguments: str, summary: str, *flags: Flag) -> Command:
    """Each has a module of its own name, with a function `run`."""
    return Command(f"tdleaf {name}", arguments, summary, f"{name}:run", flags)


_COMMANDS = (
    _command("train", "RUN", "Train on this machine. An existing run resumes.", *_TRAINING),
    _command(
        "chief",
        "RUN",
        "Train, and let other machines join.",
        Flag("listen", str, "The address and port to open.", "0.0.0.0:2222"),
        _TOKEN,
        *_TRAINING,
    ),
    _command("worker", "HOST:PORT", "Add this machine's cores to a run.", _TOKEN, *_WORKER),
    _command(
        "trainer",
        "HOST:PORT",
        "Add a trainer to a run in replay mode.",
        _TOKEN,
        SETTINGS["trainers"],
        _WAIT,
        _GAME,
        _RULE,
    ),
    _command(
        "tester",
        "RUN|HOST:PORT",
        "Rate a live run's snapshots, or a finished run's checkpoints.",
        _TOKEN,
        *_TESTER,
        _RUNS_DIR,
    ),
    _command("status", "[RUN|HOST:PORT]", "Show how far a run has come, or list the runs.", _JSON, _TOKEN, _RUNS_DIR),
    _command("doctor", "[HOST:PORT]", "Check this install, or each step of joining.", _TOKEN),
    _command(
        "report",
        "RUN...",
        "Write one HTML page about runs, or about a study.",
        Flag("output", str, "The page to write; report.html in a single run's folder, or else here."),
        *_PLAYERS,
    ),
    _command(
        "match",
        "PLAYER PLAYER",
        "Play a match, and give the first player's Elo. Two values of a limit are odds.",
        dataclasses.replace(_GAMES, help="Games to play, in pairs; 100, or with --sprt until it decides."),
        *(dataclasses.replace(flag, takes_odds=True) for flag in _PACES),
        Flag("sprt", str, "Stop when one of two differences in logistic Elo is shown, such as 0,10."),
        *_MATCHES,
    ),
    _command(
        "rate",
        "PLAYER...",
        "Play all against all, and list them on one scale.",
        dataclasses.replace(_GAMES, help="Games between each two players.", default=100),
        Flag("anchor", tuple, "PLAYER=ELO fixes the scale; else reference, or the first player, is 0."),
        *_PACES,
        *_MATCHES,
    ),
    _command(
        "compare",
        "STUDY",
        "Train each choice of settings with several seeds, and rate them all.",
        Flag("vary", tuple, "SETTING=A,B,... to compare; may be repeated."),
        Flag("seeds", int, "Runs for each arm.", 3, low=1, high=100),
        dataclasses.replace(_GAMES, help="Games that rate each run's last network.", default=200),
        Flag("match_nodes", int, "Chess: nodes a move in those games.", 1000, low=1, high=10**8),
        _JSON,
        *(flag for flag in _TRAINING if flag.name != "job"),
    ),
    _command(
        "selfplay",
        "PLAYER FILE",
        "Add training games to a .pgn file, or their positions to a .txt file.",
        dataclasses.replace(_GAMES, help="Games to play.", default=100),
        Flag("nodes", int, "Finish the iteration that passes this many nodes a move.", 5000, low=1, high=10**8),
        Flag("max_plies", int, "Cut a game short after this many moves of both sides.", 600, low=2, high=10_000),
        *(SETTINGS[name] for name in ("random_plies", "varied_starts", "start_positions", "seed")),
        _CONCURRENCY,
        _RUNS_DIR,
    ),
    _command("suite", "PLAYER FILE", "Score a player on an EPD test suite.", *_LIMITS, _CONCURRENCY, _JSON, _RUNS_DIR),
    _command("uci", "[PLAYER]", "Be a UCI engine.", _RUNS_DIR),
    _command(
        "play",
        "[PLAYER]",
        "Play against a player in the terminal.",
        Flag("level", int, "Chess: from 0, for a beginner, to 20, full strength.", 20, low=0, high=20),
        Flag("second", bool, "Take Black, or the second player's side."),
        Flag("score", bool, "Show the opponent's score with each of its moves."),
        _FEN,
        Flag("chess960", bool, "Play Chess960, from a random start or from --fen."),
        Flag("pgn", str, "Chess: add the game to this file.", "games.pgn"),
        *_LIMITS,
        *_PLAYERS,
    ),
    _command(
        "explain",
        "PLAYER",
        "Show one TD-Leaf(λ) update, ply by ply.",
        _FEN,
        Flag("plies", int, "Moves to play.", 6, low=2, high=100),
        Flag("depth", int, "Search to this depth.", 3, low=1, high=12),
        SETTINGS["td_lambda"],
        *_PLAYERS,
    ),
    _command("export", "PLAYER [FILE]", "Write a player's network as .safetensors or .onnx.", *_PLAYERS),
    _command("bench", "[PLAYER]", "Time the search, beside Stockfish if it is installed.", _JSON, _RUNS_DIR),
    _command(
        "deploy",
        "kubernetes|slurm [RUN]",
        "Print what to submit to a scheduler.",
        Flag("hosts", int, "Worker pods, or Slurm nodes.", 4, low=1, high=10_000),
        Flag("cores", int, "Cores for each.", 4, low=1, high=1024),
        Flag("image", str, "Kubernetes: the image that the Dockerfile built.", "tdleaf:latest"),
        *_TRAINING,
    ),
)
COMMANDS = {command.program.removeprefix("tdleaf "): command for command in _COMMANDS}

_FOUR = "RUN CHIEF_IP WORKER_IP TESTER_IP"
CLASSIC = {
    "chief": Command("python chief.py", _FOUR, "Train, and let in the listed hosts.", "chief:run_classic", _TRAINING),
    "worker": Command("python worker_train_distributed.py", _FOUR, "Join as workers.", "worker:run_classic", _WORKER),
    "tester": Command("python tester.py", _FOUR, "Join as a tester.", "tester:run_classic", _TESTER),
}


def overview() -> str:
    rows = [f"  {command.usage.removeprefix('tdleaf '):<32}{command.summary}" for command in COMMANDS.values()]
    return "\n".join(
        [
            "Usage: tdleaf COMMAND [flags]\n\nLearns chess by TD-Leaf(λ) self-play.\n",
            *rows,
            "\nA PLAYER is a run (RUN, RUN@latest, RUN@UPDATE, RUN@NETWORK), a weights file, default, reference,",
            "material, random or uci:COMMAND. `tdleaf COMMAND --help` lists a command's flags.",
        ]
    )
