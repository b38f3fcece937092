"""Takes a connector through its life with kafka-connect-py: life.py URL CONFIG"""

import json
import sys
import time
from collections.abc import Callable

from kafka_connect import KafkaConnect

NAME = "from-python"
client = KafkaConnect(sys.argv[1])
config = json.loads(sys.argv[2])


def until(read: Callable[[], object], wanted: object) -> None:
    deadline = time.monotonic() + 120
    while (got := read()) != wanted:
        assert time.monotonic() < deadline, f"got {got}, want {wanted}"
        time.sleep(0.05)


def states() -> list[str]:
    status = client.get_connector_status(NAME)
    return [part["state"] for part in [status["connector"], *status["tasks"]]]


assert client.get_cluster_info()["kafka_cluster_id"]
assert config["connector.class"] in [plugin["class"] for plugin in client.list_connector_plugins()]
verdict = client.validate_connector_config("MirrorSourceConnector", {**config, "name": NAME})
assert verdict["error_count"] == 0
assert any("did you mean tasks.max" in entry["definition"]["documentation"] for entry in verdict["configs"])

assert client.create_connector({"name": NAME, "config": config})["name"] == NAME
until(states, ["RUNNING", "RUNNING"])
assert NAME in client.list_connectors(expand="status", state="running")
assert client.list_connector_tasks(NAME)[0]["id"] == {"connector": NAME, "task": 0}
assert client.get_connector_task_status(NAME, 0)["state"] == "RUNNING"
until(lambda: client.list_connector_topics(NAME), {NAME: {"topics": ["east.orders"]}})
client.reset_connector_topics(NAME)

client.restart_connector_task(NAME, 0)
assert client.restart_connector(NAME, include_tasks=True)["connector"]["state"] == "RESTARTING"
until(states, ["RUNNING", "RUNNING"])
client.pause_connector(NAME)
until(states, ["PAUSED", "PAUSED"])
client.stop_connector(NAME)
until(states, ["STOPPED"])
client.update_connector(NAME, {**config, "tasks.max": 2})
assert client.get_connector_config(NAME) == {**config, "name": NAME, "tasks.max": "2"}
client.resume_connector(NAME)
until(states, ["RUNNING", "RUNNING"])
assert client.get_connector(NAME)["type"] == "source"

client.delete_connector(NAME)
assert NAME not in client.list_connectors()
print("done")
