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
_JSON = Flag("json", bool, "Print the result as JSON.")
_RUNS_DIR, _WAIT = SETTINGS["runs_dir"], SETTINGS["wait_seconds"]
_PLAYERS = [_RUNS_DIR, _GAME]
_LIMITS = [
    Flag("nodes", int, "Search this many nodes a move.", low=1, high=10**12),
    Flag("depth", int, "Search to this depth.", low=1, high=100),
    Flag("movetime_ms", float, "Search this long for each move.", low=1, high=10**8),
]
_CONCURRENCY = Flag("concurrency", int, "Processes that play at once; one for each usable core.", low=1, high=1024)
_WORKER = [SETTINGS["workers"], _WAIT, _GAME]
_TESTER = [SETTINGS["suites"], SETTINGS["engines"], _WAIT, _GAME]
_SEED = Flag("seed", int, "Seeds the openings and the random player.", 0, low=0, high=2**62)

_TABLE: list[tuple[str, str, str, str, list[Flag]]] = [
    ("train", "RUN", "Train on this machine. An existing run resumes.", "training:train", _TRAINING),
    ("chief", "RUN", "Train, and let other machines join.", "training:chief",
     [Flag("listen", str, "The address and port to open.", "0.0.0.0:2222"), _TOKEN, *_TRAINING]),
    ("worker", "HOST:PORT", "Add this machine's cores to a run.", "joining:worker", [_TOKEN, *_WORKER]),
    ("trainer", "HOST:PORT", "Add a trainer to a run in replay mode.", "joining:trainer",
     [_TOKEN, SETTINGS["trainers"], _WAIT, _GAME]),
    ("tester", "RUN|HOST:PORT", "Rate a live run's snapshots, or a finished run's checkpoints.", "joining:tester",
     [_TOKEN, *_TESTER, _RUNS_DIR]),
    ("status", "RUN|HOST:PORT", "Show how far a run has come.", "status:status", [_JSON, _TOKEN, _RUNS_DIR]),
    ("doctor", "[HOST:PORT]", "Check this install, or each step of joining.", "doctor:doctor", [_TOKEN]),
    ("report", "RUN...", "Write one HTML page about runs.", "looking:report",
     [Flag("output", str, "The page to write; report.html in a single run's folder, or else here."), *_PLAYERS]),
    ("match", "PLAYER PLAYER", "Play a match, and give the first player's Elo.", "rating:match",
     [Flag("games", int, "Games to play, in pairs; 100, or with --sprt until it decides.", low=1, high=10**8), *_LIMITS,
      Flag("tc", str, "A clock: seconds+increment, or moves/seconds."),
      Flag("openings", str, "A PGN or EPD file of openings; else they are generated."),
      Flag("pgn", str, "Add the games to this file."),
      Flag("sprt", str, "Stop when one of two Elo differences is shown, such as 0,10."),
      _SEED, _CONCURRENCY, _JSON, *_PLAYERS]),
    ("suite", "PLAYER FILE", "Score a player on an EPD test suite.", "rating:suite",
     [*_LIMITS, _CONCURRENCY, _JSON, _RUNS_DIR]),
    ("uci", "[PLAYER]", "Be a UCI engine.", "engine:uci", [_RUNS_DIR]),
    ("play", "[PLAYER]", "Play against a player in the terminal.", "playing:play",
     [Flag("second", bool, "Take Black, or the second player's side."),
      Flag("fen", str, "Chess: the position to start from."),
      Flag("pgn", str, "Chess: add the game to this file.", "games.pgn"), *_LIMITS, *_PLAYERS]),
    ("explain", "PLAYER", "Show one TD-Leaf(λ) update, ply by ply.", "looking:explain",
     [Flag("fen", str, "Chess: the position to start from."),
      Flag("plies", int, "Moves to play.", 6, low=2, high=100),
      Flag("depth", int, "Search to this depth.", 3, low=1, high=12), SETTINGS["td_lambda"], *_PLAYERS]),
    ("export", "PLAYER [FILE]", "Write a player's network as .safetensors or .onnx.", "looking:export", _PLAYERS),
    ("bench", "[PLAYER]", "Time the search, beside Stockfish if it is installed.", "bench:bench", [_JSON, _RUNS_DIR]),
    ("deploy", "kubernetes|slurm [RUN]", "Print what to submit to a scheduler.", "deploy:deploy",
     [Flag("hosts", int, "Worker pods, or Slurm nodes.", 4, low=1, high=10_000),
      Flag("cores", int, "Cores for each.", 4, low=1, high=1024),
      Flag("image", str, "Kubernetes: the image that the Dockerfile built.", "tdleaf:latest"), *_TRAINING]),
]  # fmt: skip
COMMANDS = {name: Command(f"tdleaf {name}", *details) for name, *details in _TABLE}  # type: ignore[arg-type]

_FOUR = "RUN CHIEF_IP WORKER_IP TESTER_IP"
CLASSIC = {
    "chief": Command("python chief.py", _FOUR, "Train, and let in the listed hosts.", "training:classic", _TRAINING),
    "worker": Command(
        "python worker_train_distributed.py", _FOUR, "Join as workers.", "joining:classic_worker", _WORKER
    ),
    "tester": Command("python tester.py", _FOUR, "Join as a tester.", "joining:classic_tester", _TESTER),
}


def overview() -> str:
    rows = [f"  {command.usage.removeprefix('tdleaf '):<32}{command.summary}" for command in COMMANDS.values()]
    return "\n".join(
        [
            "Usage: tdleaf COMMAND [flags]\n\nLearns chess by TD-Leaf(λ) self-play.\n",
            *rows,
            "\nA PLAYER is a run (RUN, RUN@latest, RUN@UPDATE, RUN@NETWORK), a weights file, default, material,",
            "random or uci:COMMAND. `tdleaf COMMAND --help` lists a command's flags.",
        ]
    )
