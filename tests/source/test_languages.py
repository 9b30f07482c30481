import pytest

from ousast.source.index import Index
from ousast.source.leads.search import find_leads
from ousast.source.polyglot.rules import rules_of

# Each has a flawed function, a safe twin, and a wrapper around the sink that both call.
SAMPLES = {
    "app.py": (
        "python",
        """
import shlex, subprocess
from flask import request
class Tools:
    def run(self, command):
        subprocess.run(command, shell=True)
    def flawed(self):
        name = request.args["name"]
        self.run(f"ls {name}")
    def safe(self):
        self.run("ls " + shlex.quote(request.args["name"]))
""",
    ),
    "app.js": (
        "javascript",
        """
const { exec: launch } = require("node:child_process");
function Tools() {}
Tools.prototype.run = function (command) { launch(command); };
Tools.prototype.flawed = function (req) { const { name } = req.query; this.run(`ls ${name}`); };
Tools.prototype.safe = function (req) { this.run("ls " + parseInt(req.query.name)); };
""",
    ),
    "app.ts": (
        "typescript",
        """
import * as cp from "child_process";
export class Tools {
  private run(command: string): void { cp.execSync(command); }
  @Get("/a")
  flawed(@Query("name") name: string) { this.run("ls " + name); }
  @Get("/b")
  safe(count: number) { this.run("ls " + count); }
}
""",
    ),
    "app.tsx": (
        "typescript",
        """
class Tools {
  run = (html: string) => <p dangerouslySetInnerHTML={{ __html: html }} />;
  flawed() { return this.run(location.hash); }
  safe() { return this.run(DOMPurify.sanitize(location.hash)); }
}
""",
    ),
    "app.go": (
        "go",
        """package app
import ("fmt"; "net/http"; "strconv")
type Tools struct{}
func (t *Tools) run(query string) { t.db.Query(query) }
func (t *Tools) flawed(w http.ResponseWriter, r *http.Request) {
    name := r.URL.Query().Get("name")
    t.run(fmt.Sprintf("call f(%s)", name))
}
func (t *Tools) safe(w http.ResponseWriter, r *http.Request) {
    id, _ := strconv.Atoi(r.FormValue("id"))
    t.run(fmt.Sprintf("call f(%d)", id))
}
""",
    ),
    "app.rs": (
        "rust",
        """
use std::process::Command;
impl Tools {
    fn run(&self, command: &str) { Command::new("sh").arg("-c").arg(command).output(); }
    fn flawed(&self, Path(name): Path<String>) { let line = format!("ls {name}"); self.run(&line); }
    fn safe(&self, Path(id): Path<u32>) { self.run(&format!("ls {}", id)); }
}
#[cfg(test)]
mod tests { pub fn check(name: &str) { Command::new(name); } }
""",
    ),
    "src/main/java/com/example/Tools.java": (
        "java",
        """
class Tools {
    private void run(String command) { Runtime.getRuntime().exec(command); }
    @GetMapping("/a")
    public void flawed(@RequestParam String name) { String line = "ls "; line += name; run(line); }
    public void safe(HttpServletRequest request) { this.run("ls " + Integer.parseInt(request.getParameter("n"))); }
}
""",
    ),
    "Tools.kt": (
        "kotlin",
        """
class Tools {
    private fun run(command: String) {
        Runtime.getRuntime().exec(command)
    }
    @GetMapping("/a")
    fun flawed(@RequestParam name: String) {
        val line = "ls $name"
        run(line)
    }
    @GetMapping("/b")
    fun safe(@RequestParam name: String) {
        run("ls ${name.toInt()}")
    }
}
""",
    ),
    "Tools.cs": (
        "csharp",
        """
class Tools : Controller {
    private void run(string path) { System.IO.File.Delete(path); }
    [HttpPost("a")]
    public void flawed(string name) { var path = $"files/{name}"; this.run(path); }
    [HttpPost("b")]
    public void safe(string name) { run("files/" + Path.GetFileName(name)); }
}
""",
    ),
    "app.php": (
        "php",
        """<?php
class Tools {
    private function run($command) { return `sh $command`; }
    function flawed() { $name = $_GET['name']; $this->run("ls $name"); }
    function safe() { $this->run('ls ' . escapeshellarg($_GET['name']) . (int) $_GET['n']); }
}
""",
    ),
    "app.rb": (
        "ruby",
        """
class Tools
  def run(command)
    system(command)
  end
  def flawed
    name = params[:name]
    run "ls #{name}"
  end
  def safe
    run("ls " + Shellwords.escape(params[:name]))
  end
end
""",
    ),
}


@pytest.mark.parametrize("file", SAMPLES)
def test_a_flaw_is_a_candidate_and_its_safe_twin_is_not(file, target_of):
    language, source = SAMPLES[file]
    target = target_of({file: source})
    index = Index(target)
    index.refresh()
    found = [(one.function, one.origin) for one in find_leads(target, index)]
    assert found == [("Tools::run", "sink"), ("Tools::flawed", "caller")]
    [run] = index.definitions("Tools.run")
    assert [call.caller.name for call in index.callers(run)] == ["Tools::flawed", "Tools::safe"]
    assert index.function_at(file, run.last_line) == run
    assert [(rules_of(file.language).name, file.lines) for file in index.files()] == [
        (language, len(source.splitlines()))
    ]
