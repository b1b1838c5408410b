"""A standard-library server whose tools run as tasks: `jobs.py old|new`, by era.

`job` works for `polls` polls, asks for a name if `ask` is set, and ends as `end` says.
`cancelled` says how many tasks were cancelled.
"""

import json
import sys

IS_NEW = sys.argv[1] == "new"
META = "io.modelcontextprotocol/"
OBJECT = {"type": "object"}
NAME = {"type": "string"}
QUESTION = {"message": "Who?", "requestedSchema": {**OBJECT, "properties": {"name": NAME}}}
FAILURE = {"code": -32603, "message": "The disk is full"}
TOOLS = [
    {"name": "job", "inputSchema": OBJECT, "execution": {"taskSupport": "required"}},
    {"name": "cancelled", "inputSchema": OBJECT},
]
jobs = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def state(id):
    job = jobs[id]
    task = {"taskId": id, "pollIntervalMs" if IS_NEW else "pollInterval": 10}
    task["ttlMs" if IS_NEW else "ttl"] = job.get("ttl")
    if job["polled"] < job.get("polls", 0):
        return task | {"status": "working", "statusMessage": f"step {min(job['polled'], 1)}"}
    if job.get("ask") and "name" not in job:
        questions = {"who": {"method": "elicitation/create", "params": QUESTION}}
        return (
            task | {"status": "input_required"} | ({"inputRequests": questions} if IS_NEW else {})
        )
    task["status"] = job.get("end", "completed")
    return task | (outcome(job) if IS_NEW else {})


def outcome(job):
    failed = job.get("end") == "failed"
    return {"error": FAILURE} if failed else {"result": text(f"Done for {job.get('name')}.")}


def start(params):
    if params["name"] == "cancelled":
        return {"result": text(str(sum("cancelled" in job for job in jobs.values())))}
    declared = params["_meta"].get(f"{META}clientCapabilities", {}).get("extensions", {})
    if not (f"{META}tasks" in declared if IS_NEW else "task" in params):
        return {"error": {"code": -32601, "message": "This tool needs a task"}}
    jobs[id := f"task-{len(jobs)}"] = {**params["arguments"], "polled": 0}
    task = {key: value for key, value in state(id).items() if key not in ("result", "error")}
    return {"result": {"resultType": "task", **task} if IS_NEW else {"task": task}}


def follow(request, method, params):
    job = jobs[id := params["taskId"]]
    if method == "tasks/get":
        job["polled"] += 1
        reply = state(id)
        # An answer takes effect one poll late, as the extension allows.
        job |= job.pop("answer", {})
        return {"result": reply}
    if method == "tasks/update":
        job["answer"] = params["inputResponses"]["who"]["content"]
    elif method == "tasks/cancel":
        job["cancelled"] = True
    elif state(id)["status"] == "input_required":
        job["waiting"], related = request, {f"{META}related-task": {"taskId": id}}
        return send(id=id, method="elicitation/create", params={**QUESTION, "_meta": related})
    else:
        return outcome(job)
    return {"result": {}}


def serve(id, method, params):
    if method == ("server/discover" if IS_NEW else "initialize"):
        tasks = {"cancel": {}, "requests": {"tools": {"call": {}}}}
        declared = {"extensions": {f"{META}tasks": {}}} if IS_NEW else {"tasks": tasks}
        versions = {"protocolVersion": "2025-11-25", "supportedVersions": ["2026-07-28"]}
        return {"result": {"capabilities": {"tools": {}, **declared}, **versions}}
    if method.startswith("tasks/"):
        return follow(id, method, params)
    if method == "tools/call":
        return start(params)
    unknown = {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": {"tools": TOOLS}} if method == "tools/list" else unknown


for line in sys.stdin:
    message = json.loads(line)
    if "result" in message:
        job = jobs[message["result"]["_meta"][f"{META}related-task"]["taskId"]]
        job |= message["result"]["content"]
        send(id=job["waiting"], **outcome(job))
    elif "id" in message and "method" in message:
        reply = serve(message["id"], message["method"], message.get("params", {}))
        if reply:
            send(id=message["id"], **reply)
