"""`invite`: lists volunteers, or makes or withdraws a token. A running chief notices a change at once."""

import logging

from tdleaf.cli.common import print_json
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.invitations import checked_name, invite, read_invitations, revoke
from tdleaf.errors import InputError
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.s3.staging import working_folder
from tdleaf.runs.standing import stored_status
from tdleaf.system.console import print_lines, table

_log = logging.getLogger(__name__)


def _list_invitations(found: RunFolder, call: Call) -> None:
    if call["revoke"]:
        raise InputError("--revoke needs the volunteer's name: tdleaf invite RUN NAME --revoke")
    invitations, played = read_invitations(working_folder(found)), stored_status(found).status.volunteers
    rows = [(name, played.get(name, 0)) for name in (invitations.names.values() if invitations else ())]
    if call["json"]:
        print_json({"run": found.name, "invitations": [{"name": name, "positions": own} for name, own in rows]})
    else:
        print_lines(table(["volunteer", "positions"], rows) if rows else [f"Nobody is invited to {found.name}."])


def run(call: Call) -> None:
    found = RunFolder.find(call.arguments[0], call["runs_dir"])
    if len(call.arguments) == 1:
        return _list_invitations(found, call)
    name = checked_name(call.arguments[1])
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
