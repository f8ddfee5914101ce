"""Put jobs and flows on the launchpad: one small workflow per system, none twice."""

import hashlib
import io
import json
import secrets
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import redirect_stderr
from pathlib import Path
from typing import NamedTuple

import networkx
from fireworks import LaunchPad, Workflow
from jobflow import Flow, Job
from jobflow.core.flow import get_flow
from jobflow.core.reference import find_and_get_references
from jobflow.managers.fireworks import flow_to_workflow
from pymongo import UpdateOne

from hessflow.engines.campaign.launchpad import claim_turn, end_turn, open_launchpad, prepare
from hessflow.engines.campaign.ownership import Owner
from hessflow.engines.campaign.task import adopt
from hessflow.engines.subjects import Subject
from hessflow.errors import SettingsError
from hessflow.jobs.inputs import ALLOWANCE
from hessflow.store import ResultStore, open_store
from hessflow.store.mongodb import journalled
from hessflow.store.opening import StoreOrLocation, open_configured_store
from hessflow.store.rows import in_lists

_PENDING = ["READY", "RESERVED", "RUNNING", "PAUSED", "DEFUSED"]
WORKFLOWS_AT_ONCE = 250
_ADDING = {"_id": "adding"}  # in hessflow_turns, while workflows are being added
LONGEST_TURN = 30  # seconds; adding that many takes well under one


class Submission(NamedTuple):
    """What `submit` did with one workflow.

    Attributes
    ----------
    fw_id
        FireWorks' id of the workflow's first job.
    new
        False if the same work was waiting or running already.
    """

    fw_id: int
    new: bool


def submit(
    work: Job | Flow | Iterable[Job | Flow],
    store: StoreOrLocation = None,
    launchpad: LaunchPad | str | Path | None = None,
    category: str | None = None,
) -> list[Submission]:
    """Queue jobs on a launchpad, as one workflow for each group that depend on each other.

    Work that is waiting or running already is skipped. Work that finished or failed earlier is
    queued again, and reuses stored results.

    Parameters
    ----------
    work
        A job or a flow, or any number of them.
    store
        The store that the results are for; by default, the configured one. Workers that write to
        another do not run these jobs.
    launchpad
        A ``LaunchPad``, its file or a URI; by default my_launchpad.yaml, else the store's database.
    category
        The workers that may take the jobs, instead of "ml", "ocp" or "dft". The DFT jobs that check
        an ML calculation keep their own.

    Returns
    -------
    list of Submission
        One for each workflow.
    """
    store = store.location if isinstance(store, ResultStore) else store
    owner = Owner()
    if results := open_configured_store(store):
        with results:
            owner = Owner.of(results)
    items = [work] if isinstance(work, Job | Flow) else work
    workflows = (
        part
        for item in items
        if isinstance(item, Job) or item.jobs  # a study that lacks nothing has none
        for part in _independent_parts(_workflow(_routed(item, category), store))
    )
    submissions = []
    with open_launchpad(launchpad, store) as opened, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some jobs are not connected")  # jobflow's; we split them
        prepare(opened)
        for some in in_lists(workflows, WORKFLOWS_AT_ONCE):
            while not claim_turn(opened, "submit", LONGEST_TURN):  # or two could add the same work
                time.sleep(0.1)
            try:
                _remove_half_added(opened)
                submissions += _add(opened, some, owner)
            finally:
                end_turn(opened, "submit")
    return submissions


def _routed(work: Job | Flow, category: str | None) -> Job | Flow:
    """Give the ``category`` to those jobs that have the same one as the first job."""
    if category is None:
        return work
    jobs = [job for job, _ in work.iterflow()] if isinstance(work, Flow) else [work]
    usual = jobs[0].config.manager_config.get("_category")
    for job in jobs:
        if job.config.manager_config.get("_category") == usual:
            job.config.manager_config = job.config.manager_config | {"_category": category}
    return work


def _workflow(work: Job | Flow, store: str | Path | None) -> Workflow:
    """Its jobs may use each other's outputs, and those of jobs that have ended in the store."""
    flow = get_flow(work, allow_external_references=True)
    used = {reference.uuid for reference in find_and_get_references(flow.jobs)}
    if earlier := used.difference(flow.job_uuids):
        with open_store(store, create=False) as results:
            ended = results.collection.find({"uuid": {"$in": list(earlier)}}, ["uuid"])
            missing = earlier - {record["uuid"] for record in ended}
        if missing:
            raise SettingsError(
                f"{work.name} uses the output of job {min(missing)}, which is not in "
                f"{results.name}; run that job first, or submit both in one Flow"
            )
    return flow_to_workflow(flow, allow_external_references=True)


def _independent_parts(workflow: Workflow) -> Iterator[Workflow]:
    """Split a workflow, since a launch takes time in proportion to its workflow's size."""
    graph = networkx.Graph(dict(workflow.links))
    for ids in networkx.connected_components(graph):
        fireworks = [workflow.id_fw[id] for id in sorted(ids, reverse=True)]  # in order of creation
        yield Workflow(fireworks, {id: workflow.links[id] for id in ids}, fireworks[0].name)


def _key(workflow: Workflow, identity: str | None) -> str:
    """A hash of the jobs and their inputs, with jobflow's random ids counted off instead."""
    jobs = [firework.tasks[0]["job"] for firework in workflow.fws]
    described = [job.as_dict() for job in jobs]
    if any(entry["function"]["@module"] == "__main__" for entry in described):
        raise SettingsError(
            "workers cannot import a job that is defined in the submitting script; "
            "move it to a module on their PYTHONPATH"
        )
    for entry in described:
        entry["metadata"] = {k: v for k, v in entry["metadata"].items() if k != ALLOWANCE}
    text = json.dumps([identity, described], sort_keys=True, default=str)
    ids = dict.fromkeys(id for job in jobs for id in (job.uuid, *job.hosts))
    for number, id in enumerate(ids):
        text = text.replace(id, str(number))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _add(launchpad: LaunchPad, workflows: list[Workflow], owner: Owner) -> list[Submission]:
    """Add those of the workflows that are not waiting or running already."""
    keys = [_key(workflow, owner.store) for workflow in workflows]
    # By key alone: a search through the index of states can miss a job as its state changes.
    known = owner.query | {"spec._hessflow.key": {"$in": keys}}
    found = launchpad.fireworks.find(known, ["fw_id", "state", "spec._hessflow.key"])
    earlier = [firework for firework in found if firework["state"] != "ARCHIVED"]
    first_ids: dict[str, int] = {}
    for firework in earlier:
        if firework["state"] in _PENDING:
            first_ids.setdefault(firework["spec"]["_hessflow"]["key"], firework["fw_id"])
    _archive(
        launchpad,
        [fw["fw_id"] for fw in earlier if fw["spec"]["_hessflow"]["key"] not in first_ids],
    )
    new: dict[str, Workflow] = {}
    for key, workflow in zip(keys, workflows, strict=True):
        if key not in first_ids and key not in new:
            subject = Subject.of([firework.tasks[0]["job"] for firework in workflow.fws])
            marker = {"key": key, "submitted_from": str(Path.cwd())}
            adopt(workflow, marker | owner._asdict() | subject._asdict())
            new[key] = workflow
    if new:
        _insert(launchpad, list(new.values()))
    first_ids |= {key: min(workflow.id_fw) for key, workflow in new.items()}
    return [
        Submission(first_ids[key], new.get(key) is workflow)
        for key, workflow in zip(keys, workflows, strict=True)
    ]


def _insert(launchpad: LaunchPad, workflows: list[Workflow]) -> None:
    """FireWorks writes the workflows and then their fireworks, so note which may be left half."""
    batch, turns = secrets.token_hex(8), launchpad.db.hessflow_turns
    for workflow in workflows:
        workflow.metadata["hessflow_batch"] = batch
    turns.replace_one(_ADDING, {"batch": batch}, upsert=True)
    with redirect_stderr(io.StringIO()):  # FireWorks draws a progress bar for every call
        launchpad.bulk_add_wfs(workflows)
    journalled(turns).delete_one(_ADDING)  # a journalled write takes all earlier ones to disk


def _remove_half_added(launchpad: LaunchPad) -> None:
    """Delete the workflows that an interrupted submission left without all their fireworks."""
    if not (adding := launchpad.db.hessflow_turns.find_one(_ADDING)):
        return
    batch = {"metadata.hessflow_batch": adding["batch"]}
    for workflow in list(launchpad.workflows.find(batch, ["nodes"])):
        fireworks = {"fw_id": {"$in": workflow["nodes"]}}
        if launchpad.fireworks.count_documents(fireworks) < len(workflow["nodes"]):
            launchpad.fireworks.delete_many(fireworks)
            launchpad.workflows.delete_one({"_id": workflow["_id"]})
    launchpad.db.hessflow_turns.delete_one(_ADDING)


def _archive(launchpad: LaunchPad, fw_ids: list[int]) -> None:
    """Retire ended workflows that are submitted again, so that each system is counted once."""
    workflows = launchpad.workflows.find({"nodes": {"$in": fw_ids}}, ["nodes"])
    ended = set(fw_ids)  # a workflow to which someone has added fireworks stays
    if not (fw_ids := [id for wf in workflows if ended >= set(wf["nodes"]) for id in wf["nodes"]]):
        return
    updates = [
        UpdateOne({"nodes": id}, {"$set": {"state": "ARCHIVED", f"fw_states.{id}": "ARCHIVED"}})
        for id in fw_ids
    ]
    launchpad.workflows.bulk_write(updates)
    # Last, since the next submission looks for the fireworks, and so finishes an interrupted one.
    retire = {
        "state": "ARCHIVED",
        "archived_launches": {"$concatArrays": ["$archived_launches", "$launches"]},
    }
    launchpad.fireworks.update_many(
        {"fw_id": {"$in": fw_ids}}, [{"$set": retire | {"launches": []}}]
    )
