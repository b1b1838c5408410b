"""Real Ollama and real llama.cpp, sealed, with SmolLM2-360M-Instruct.

Put `ollama` and `llama-server` on PATH, and set PORTHOLE_TEST_GGUF to the model's GGUF file. Its
own chat template leaves tools out, so each server is given one. conda-forge has both programs. Give
each an environment of its own: Ollama crashes in one that also has llama.cpp.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.commands import porthole, server_entry, write_config

pytestmark = pytest.mark.timeout(600)

TOOLS = (
    "You may call these functions:\n<tools>\nTOOLS</tools>\nTo call one, reply with only the call."
)
# So small a model needs an example.
EXAMPLE = """<|im_start|>user
Find the book Emma. Use the tool.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "find_book", "arguments": {"title": "Emma"}}
</tool_call><|im_end|>
"""
FOR_OLLAMA = (
    "<|im_start|>system\n{{ .System }}\n"
    + TOOLS.replace("TOOLS", "{{ range .Tools }}{{ .Function }}\n{{ end }}")
    + f"<|im_end|>\n{EXAMPLE}"
    + """{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
)
FOR_LLAMA = (
    "<|im_start|>system\n"
    + TOOLS.replace("TOOLS", "{% for t in tools or [] %}{{ t.function | tojson }}\n{% endfor %}")
    + f"<|im_end|>\n{EXAMPLE}"
    + """{% for m in messages %}<|im_start|>{{ m.role + '\n' + (m.content or '') }}
{%- for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""
)


def pull(gguf, folder):
    """Lay the model out as `ollama pull smol` would."""
    (folder / "blobs").mkdir(parents=True)

    def layer(kind, content):
        path = folder / "blobs" / f"sha256-{hashlib.sha256(content).hexdigest()}"
        path.symlink_to(gguf) if kind == "model" else path.write_bytes(content)
        digest = path.name.replace("-", ":")
        return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest}

    options = {"num_thread": 1, "temperature": 0, "stop": ["<|im_end|>"]}
    layers = {"model": b"", "template": FOR_OLLAMA.encode(), "params": json.dumps(options).encode()}
    config = layer("config", b'{"model_format": "gguf", "model_family": "llama"}')
    manifest = folder / "manifests/registry.ollama.ai/library/smol/latest"
    manifest.parent.mkdir(parents=True)
    listed = [layer(*each) for each in layers.items()]
    manifest.write_text(json.dumps({"schemaVersion": 2, "config": config, "layers": listed}))


@pytest.fixture(params=["ollama", "llama-server"])
def agent(request, tmp_path, monkeypatch):
    """The [agent] table, with a context of 1,024 tokens."""
    gguf = os.environ.get("PORTHOLE_TEST_GGUF")
    if not (gguf and shutil.which(request.param)):
        pytest.skip(f"needs {request.param} and PORTHOLE_TEST_GGUF")
    monkeypatch.setenv("HOME", str(tmp_path))
    if request.param == "ollama":
        pull(Path(gguf).resolve(), tmp_path / "models")
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "models"))
        command = ["env", "OLLAMA_CONTEXT_LENGTH=1024", "ollama", "serve"]
    else:
        (tmp_path / "template").write_text(FOR_LLAMA)
        command = ["llama-server", "-m", gguf, "--chat-template-file", f"{tmp_path}/template"]
        command += ["--jinja", "--port", "11500", "-c", "1024", "-t", "1", "--temp", "0"]
    table = 'model = "smol"\nbase_url = "http://127.0.0.1:11500"\nmax_tokens = 100'
    return f"[agent]\n{table}\ncommand = {json.dumps(command)}\n"


def checked():
    checks = json.loads(porthole("check", "--model", "--json").stdout)["checks"]
    return next(each["detail"] for each in checks if each["subject"] == "model")


def test_it_calls_a_tool_and_takes_awkward_schemas(agent, tmp_path):
    properties = {"any": True, "gene": {"pattern": "[A-Z]"}, "tree": {"$ref": "#"}}
    tools = [{"name": "odd", "inputSchema": {"type": "object", "properties": properties}}]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    write_config(agent + server_entry("lab", "laboratory.py", tmp_path, more='tools = ["odd"]'))
    assert re.search(r"\(stays\), and made a tool call.* take \d+ of its 1,024 tokens", checked())


def test_real_catalogs_are_taken_and_found_too_long(agent, shared):
    catalogs = sorted((shared / "catalogs").glob("*.json"))
    entries = (server_entry(path.stem, "instant.py", "--catalog", path) for path in catalogs)
    write_config(agent + "".join(entries))
    assert re.search(r"16\d tools do not fit its context.* holds 1,024 tokens", checked())


def test_a_request_that_does_not_fit_gets_no_answer(agent):
    write_config(agent)
    done = porthole("ask", "Which is highest? " + ",".join(f"{n / 7:.4f}" for n in range(200)))
    assert (done.stdout, "holds 1,024 tokens" in done.stderr) == ("", True)
