"""Stands in for `claude` or `grok`. Each start takes the next plan in ~/plans.json, and is logged in ~/starts."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

HOME, NAME = Path.home(), Path(sys.argv[0]).name
USAGE = {"input_tokens": 700, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 100, "output_tokens": 50}


def emit(**event):
    print(json.dumps(event), flush=True)


def connect():
    if NAME == "grok":
        import tomllib

        server = tomllib.loads(Path(os.environ["GROK_HOME"], "config.toml").read_text())["mcp_servers"]["audit"]
    else:
        server = json.loads(Path(sys.argv[sys.argv.index("--mcp-config") + 1]).read_text())["mcpServers"]["audit"]
    relay = subprocess.Popen([server["command"], *server["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(method, **parameters):
        relay.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}).encode())
        relay.stdin.write(b"\n")
        relay.stdin.flush()
        return json.loads(relay.stdout.readline())["result"]

    return ask


def request(number, stop_reason):
    with (HOME / "requests").open("a") as bill:
        bill.write("x")
    if NAME == "grok":
        return emit(type="usage", usage=USAGE)
    emit(type="stream_event", event={"type": "message_start", "message": {"id": number, "model": "m", "usage": USAGE}})
    ending = {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": USAGE}
    return emit(type="stream_event", event=ending, api_message_id=number)


def main():
    (HOME / "starts").mkdir(exist_ok=True)
    start, plans = len(os.listdir(HOME / "starts")), json.loads((HOME / "plans.json").read_text())
    plan = plans[min(start, len(plans) - 1)]
    straggler = subprocess.Popen(["sleep", "600"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    seen = {"argv": sys.argv, "env": dict(os.environ), "cwd": os.getcwd(), "files": os.listdir()}
    seen |= {"prompt": sys.stdin.read(), "pids": [os.getpid(), straggler.pid]}
    (HOME / f"starts/{start}").write_text(json.dumps(seen))
    ask = connect()
    tools = [f"mcp__audit__{tool['name']}" for tool in ask("tools/list")["tools"]]
    emit(type="system", subtype="init", tools=tools)
    for number, step in enumerate(plan):
        match step:
            case ["call", *calls]:
                request(number, "tool_use")
                for name, arguments in calls:
                    ask("tools/call", name=name, arguments=arguments)
            case ["finish", reason]:
                request(number, reason)
            case ["fail", status, message]:
                words = message.format(key=os.environ.get("ANTHROPIC_API_KEY"))
                return emit(type="result", terminal_reason="api_error", api_error_status=status, result=words)
            case ["offer", tool]:
                emit(type="system", subtype="init", tools=[tool])
            case ["hang"]:
                (HOME / "hanging").touch()
                time.sleep(600)
            case ["die"]:
                os.kill(os.getpid(), signal.SIGKILL)
    request(len(plan), "end_turn")
    return emit(type="end") if NAME == "grok" else emit(type="result", terminal_reason="completed")


main()
