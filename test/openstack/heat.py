"""A stub for Heat's client. Its stacks are groups of real Nova servers."""

import time
import uuid
from dataclasses import dataclass, field
from typing import TypedDict

import eventlet
from novaclient import client, exceptions

import accounts

# Nova's test fixtures have these.
IMAGE = "155d900f-4e14-4e4c-a73d-069cbf4541e6"
FLAVOR = "1"


class Parameters(TypedDict, total=False):
    number_of_minions: int
    minions_to_remove: list[str]


class Output(TypedDict):
    output_key: str
    output_value: list[str]


@dataclass
class Stack:
    """Has the attributes that Magnum reads."""

    # If set, every update fails for this reason.
    failure: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    stack_status: str = "CREATE_COMPLETE"
    stack_status_reason: str = ""
    parameters: dict[str, str | int] = field(default_factory=lambda: {"kube_version": "v1"})
    # The address of each server, by its ID.
    servers: dict[str, str] = field(default_factory=dict)
    # The servers that each update was to remove, and how many updates began while another was running.
    removals: list[list[str]] = field(default_factory=list)
    overlaps: int = 0

    def to_dict(self) -> dict[str, list[Output]]:
        return {"outputs": [{"output_key": "kube_minions_private", "output_value": list(self.servers.values())}]}


class Stacks:
    def __init__(self) -> None:
        self.nova = client.Client("2.37", session=accounts.log_in(accounts.OWNER, accounts.OWNER))
        self.by_id: dict[str, Stack] = {}

    def create(self, size: int, failure: str) -> Stack:
        stack = Stack(failure)
        self.by_id[stack.id] = stack
        self._grow(stack, size)
        return stack

    def get(self, stack_id: str, **_options: bool) -> Stack:
        return self.by_id[stack_id]

    def update(self, stack_id: str, parameters: Parameters, **_options: bool) -> None:
        stack = self.by_id[stack_id]
        stack.removals.append(parameters.get("minions_to_remove", []))
        if stack.stack_status == "UPDATE_IN_PROGRESS":
            stack.overlaps += 1
        stack.stack_status = "UPDATE_IN_PROGRESS"
        eventlet.spawn(self._apply, stack, parameters)

    def _apply(self, stack: Stack, parameters: Parameters) -> None:
        if stack.failure:
            stack.stack_status, stack.stack_status_reason = "UPDATE_FAILED", stack.failure
            return
        for server_id in parameters.get("minions_to_remove", []):
            self._delete(server_id)
            del stack.servers[server_id]
        self._grow(stack, parameters["number_of_minions"])
        stack.stack_status = "UPDATE_COMPLETE"

    def _delete(self, server_id: str) -> None:
        self.nova.servers.delete(server_id)
        try:
            while self.nova.servers.get(server_id):
                time.sleep(0.1)
        except exceptions.NotFound:
            pass

    def _grow(self, stack: Stack, size: int) -> None:
        while len(stack.servers) < size:
            server = self.nova.servers.create("worker", IMAGE, FLAVOR, nics="none")
            while self.nova.servers.get(server.id).status == "BUILD":
                time.sleep(0.1)
            stack.servers[server.id] = self.nova.servers.get(server.id).networks["private"][0]
        stack.parameters["number_of_minions"] = size


class Client:
    def __init__(self) -> None:
        self.stacks = Stacks()
