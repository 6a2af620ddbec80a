"""`tester`: for a chief, for a live run on this machine, or for a stopped run's checkpoints."""

import time
from pathlib import Path

from tdleaf.cli.common import is_address
from tdleaf.cli.flags import Call
from tdleaf.cli.status import status_lines
from tdleaf.cli.worker import join_by_address, join_by_token, offer_of
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.config.settings import Launch
from tdleaf.envs.game import check_fingerprint
from tdleaf.host.claim import claim
from tdleaf.host.join import join_here
from tdleaf.ratings.jobs import RatingRunner
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder
from tdleaf.runs.lock import has_writer, is_live
from tdleaf.runs.standing import stored_status
from tdleaf.system.console import print_lines
from tdleaf.system.user_code import remembered, trusted
from tdleaf.system.waiting import Wait

_CHIEF_START_SECONDS = 4


def run(call: Call) -> int:
    if is_address(call.arguments[0], call["runs_dir"]):
        return join_by_token("tester", call)
    return _rate_here(RunFolder.find(call.arguments[0], call["runs_dir"]), call)


def _rate_here(folder: RunFolder, call: Call) -> int:
    offer, description = offer_of("tester", call), read_description(folder)
    config = description.config
    game = trusted("game", config.game, offer.game or remembered(config.game), f"The run {folder.name}")
    check_fingerprint(description.game_fingerprint, game, folder.name)
    if is_live(folder):
        return join_here(offer, folder, config.changed({"game": game}))
    runner = RatingRunner.for_launch(game, offer.launch)
    with claim(folder) as claimed, claimed.supervised(offer.launch.wait_seconds) as host, host.interruptible():
        load_tensorflow()
        from tdleaf.tester import rate_stored

        rate_stored(claimed.held.run, runner, call.arguments[0].rstrip("/"))
    print_lines(status_lines(stored_status(folder)))
    return 0


def run_classic(call: Call) -> int:
    """A run that is in ./log, and that no chief is starting on, has ended."""
    folder = RunFolder.named(call.arguments[0], Launch.runs_dir)
    if folder.exists(DESCRIPTION_FILE):
        wait = Wait("a chief", _CHIEF_START_SECONDS, speaks=False)
        while not has_writer(Path(folder.root)):
            if wait.is_over():
                return _rate_here(folder, call)
            time.sleep(0.5)
    return join_by_address("tester", call)
