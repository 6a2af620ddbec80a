"""`report`."""

from tdleaf.cli.common import output_path
from tdleaf.cli.flags import Call
from tdleaf.errors import InputError
from tdleaf.report.page import write_report
from tdleaf.report.study_page import write_study_report
from tdleaf.report.templates import REPORT_FILE
from tdleaf.runs.folder import RunFolder
from tdleaf.study.results import find_results
from tdleaf.system.console import print_lines


def run(call: Call) -> None:
    names = list(dict.fromkeys(call.arguments))
    study = find_results(names[0], call["runs_dir"]) if len(names) == 1 else None
    folders = [study[0]] if study else [RunFolder.find(name, call["runs_dir"]) for name in names]
    is_beside = len(folders) == 1 and not folders[0].is_remote
    usual = f"{folders[0].place}/{REPORT_FILE}" if is_beside else REPORT_FILE
    path = output_path(call["output"] or usual, ".html", ".htm")
    if not call["output"] and path.exists() and b"Written by tdleaf" not in path.read_bytes():
        raise InputError(f"{path} exists, and is not a report of tdleaf. Give --output FILE.")
    if study:
        write_study_report(study[1], path)
    else:
        write_report(folders, path, call["game"])
    print_lines([str(path)])
