"""Trains on one of OpenSpiel's games, and plays the run's checkpoints against OpenSpiel's own MCTS bot.

Flags that the script does not know go to `tdleaf train`.
"""

import itertools

import pyspiel
from common import elo_text, parser, trained

import tdleaf
from tdleaf.runs.checkpoints import read_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("game", help="such as breakthrough or othello")
    flags.add_argument(
        "--simulations", type=int, default=1000, help="of the bot for each move, with one random rollout"
    )
    flags.add_argument("--depth", type=int, default=2, help="of tdleaf's search")
    flags.add_argument("--games", type=int, default=100, help="for each checkpoint")
    options, rest = flags.parse_known_args()
    run = RunFolder(trained(options.runs_dir, options.game, "--game", f"openspiel:{options.game}", *rest))
    game, seeds = pyspiel.load_game(options.game), itertools.count()

    def mcts(state: pyspiel.State) -> int:
        rollouts = pyspiel.RandomRolloutEvaluator(1, next(seeds))
        bot = pyspiel.MCTSBot(game, rollouts, 2, options.simulations, 1000, True, next(seeds), False)
        return bot.step(state)

    rated_seconds = -1.0
    for update in (updates := stored_updates(run)):
        seconds = read_checkpoint(run, update).state.total.cpu_us / 1e6
        if seconds > 3 * rated_seconds or update == updates[-1]:
            rated_seconds = seconds
            result = tdleaf.match(f"{run.place}@{update}", mcts, games=options.games, depth=options.depth)
            score = f"+{result['wins']} ={result['draws']} -{result['losses']}"
            print(f"After {seconds:.0f} core-seconds: {score}, {elo_text(result)}", flush=True)


if __name__ == "__main__":
    main()
