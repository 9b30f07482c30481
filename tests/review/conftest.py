import pytest

VIEWS = """\
import os
import sqlite3
import subprocess

from flask import Flask, request

from shop.files import contents

app = Flask(__name__)


@app.route("/ping")
def ping():
    host = request.args["host"]
    return subprocess.check_output("ping -c 1 " + host, shell=True)


@app.route("/order")
def order():
    number = request.args["number"]
    return sqlite3.connect("shop.db").execute(f"SELECT * FROM orders WHERE id = {number}").fetchall()


@app.route("/manual")
def manual():
    return contents(request.args["name"])


@app.route("/uptime")
def uptime():
    return os.system("uptime")
"""

FILES = """\
import os


def contents(name):
    with open(os.path.join("manuals", name)) as file:
        return file.read()
"""


@pytest.fixture
def shop(user):
    """Its leads are ping, order, manual and contents. It lacks a dependency, so none of them can be proven."""
    return user.tree({"shop/__init__.py": "import stockroom\n", "shop/views.py": VIEWS, "shop/files.py": FILES})
