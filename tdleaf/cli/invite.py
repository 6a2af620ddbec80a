"""`invite`: makes or withdraws a volunteer's token. A running chief notices either at once."""

import logging

from tdleaf.cli.common import print_json
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.invitations import checked_name, invite, revoke
from tdleaf.errors import InputError
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.s3.staging import working_folder
from tdleaf.system.console import print_lines

_log = logging.getLogger(__name__)


def run(call: Call) -> None:
    found, name = RunFolder.find(call.arguments[0], call["runs_dir"]), checked_name(call.arguments[1])
    folder, token = working_folder(found), None
    if not folder.exists():
        raise InputError(f"Invitations stay on the chief's machine. Start `tdleaf chief` for {found.place} here first.")
    if call["revoke"]:
        revoke(folder, name)
        _log.info("The invitation of %s is withdrawn.", name)
    else:
        token = invite(folder, name)
        _log.info("Send this token to %s in private. It cannot be shown again. With it, they run:", name)
        _log.info("TDLEAF_TOKEN=TOKEN tdleaf worker HOST:PORT --wait_seconds inf")
    if call["json"]:
        print_json({"run": found.name, "name": name, "token": token, "revoked": token is None})
    elif token:
        print_lines([token])
