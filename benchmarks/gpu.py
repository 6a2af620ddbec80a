"""Measures training on a card, one line at a time. Flags that the script does not know go to `tdleaf train`.

`kernels` checks the card against the CPU, and then times self-play and learning with no ps. It needs only CuPy,
NumPy, Numba and pure-Python packages. `speed` compares a GPU worker with a CPU worker in one run.
`nine` trains for nine minutes from nothing, and plays the result against `--rival` at equal time.
"""

import argparse
import time

import numpy as np

from tdleaf.agents import schedule
from tdleaf.agents.learner import Trained
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.config.settings import Config


def kernels(options: argparse.Namespace, _: list[str]) -> None:
    from tdleaf.gpu import buffer, cuda, sizing, source
    from tdleaf.gpu.self_check import check_against_the_cpu

    config = schedule.scheduled(schedule.for_new_run(Config(mode="gpu", hidden=options.hidden)), 10**8)
    network = Trained(initial_parameters(config, 0), parameters_of(config))
    weights = network.parameters.weights(network.flat)
    with cuda.opened(0, source.kernel_source(weights.shape, config.max_plies)) as card:
        check_against_the_cpu(card, network, config)
        print(f"The {card.info.name} has the CPU's moves, scores and gradients.")

        self_play, learner = sizing.self_play_and_learner(card, config, np.random.default_rng(0), None)
        samples = []
        while len(samples) < 3 or samples[-1][0] - samples[0][0] < options.seconds:
            self_play.play(weights, config, 10**9)
            samples.append((time.monotonic(), self_play._buffer.counts))
        seconds, counts = (last - middle for middle, last in zip(samples[len(samples) // 2], samples[-1], strict=True))
        print(f"{counts[buffer.NODES] / seconds:,.0f} nodes a second, of games that ended")
        print(f"{counts[buffer.POSITIONS] / seconds:,.0f} positions a second, at {config.nodes} nodes a move")

        learner.follow(schedule.Stage(config=config.changed({"local_steps": options.steps})))
        learner.allow(options.steps * config.batch_size)
        gradient = learner.gradient(network)
        print(f"{gradient.samples / gradient.seconds:,.0f} samples a second, in batches of {config.batch_size}")


def speed(options: argparse.Namespace, flags: list[str]) -> None:
    from common import counters, trained

    fleet = ["--gpus", 1, "--workers", 1, "--testers", 0, "--hidden", options.hidden]
    total = counters(trained(options.runs_dir, "gpu-speed", *fleet, "--minutes", 1.5, *flags))
    # The worker's episodes reach the card through the queue. Both sides' games are about equally long.
    ratio = (total.episodes - total.episodes_received) / total.episodes_received
    print(
        f"{total.positions / (total.gpu_us / 1e6):,.0f} positions a second; the card played {ratio:.0f} times the games"
    )
    print(f"Learning took {total.gradient_us / total.gpu_us:.0%} of the card's time.")


def nine(options: argparse.Namespace, flags: list[str]) -> None:
    from common import report_match, trained

    run = trained(options.runs_dir, "gpu-nine", "--gpus", 1, "--minutes", 9, *flags)
    report_match(f"{run}@latest", options.rival, "--games", 400, "--movetime_ms", 100)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--runs_dir", default="log")
    flags.add_argument("--seconds", type=float, default=30, help="of self-play in `kernels`")
    flags.add_argument("--steps", type=int, default=200, help="of learning in `kernels`")
    flags.add_argument("line", choices=("kernels", "speed", "nine"))
    flags.add_argument("--hidden", type=int, default=512)
    flags.add_argument("--rival", default="default")
    options, rest = flags.parse_known_args()
    {"kernels": kernels, "speed": speed, "nine": nine}[options.line](options, rest)


if __name__ == "__main__":
    main()
