"""The stand-in API as a program, for `command` under [agent]: local_model.py PORT OUTSIDE_PORT

It says for a moment that it is loading. Then it calls `patients` for each question, and answers
with what it was given, and with whether it could reach a port outside.
"""

import socket
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support.messages_api import MessagesApi, Reply, use


def answer(request):
    if "get_weather" in request.tools:
        return Reply(use("get_weather", city="Paris"))
    if not request.results:
        return Reply(use("patients"))
    with socket.socket() as outside:
        reached = outside.connect_ex(("127.0.0.1", int(sys.argv[2]))) == 0
    return f"I read: {request.results[0]}. Way out: {reached}."


api = MessagesApi(*[answer] * 100, port=int(sys.argv[1]), key=None)
api.loading = True
with api:
    time.sleep(1)
    api.loading = False
    time.sleep(600)
