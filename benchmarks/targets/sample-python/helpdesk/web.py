"""The pages. Only this file needs Flask."""

import os
import subprocess

from flask import Flask, render_template_string, request

app = Flask(__name__)


@app.get("/welcome")
def welcome():
    return render_template_string("<h1>Welcome, " + request.args["name"] + "</h1>")


@app.get("/goodbye")
def goodbye():
    return render_template_string("<h1>Goodbye, {{ name }}</h1>", name=request.args["name"])


@app.post("/logs")
def count_log_lines():
    return {"lines": os.popen(f"grep -c '{request.form['word']}' /var/log/helpdesk.log").read()}


@app.post("/errors")
def count_errors():
    found = subprocess.run(["grep", "-c", "-e", request.form["word"], "/var/log/helpdesk.err"], capture_output=True)
    return {"lines": found.stdout.decode()}
