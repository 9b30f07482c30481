// Photos on disk.
const { execFileSync, execSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const FOLDER = "/srv/gallery/photos";

function dimensions(photo) {
  return execSync(`identify -format %wx%h "${FOLDER}/${photo}"`).toString();
}

function fileType(photo) {
  return execFileSync("file", ["--brief", `${FOLDER}/${path.basename(photo)}`]).toString();
}

// Runs a shell command from the owner's list of nightly jobs.
function runCommand(command) {
  return execSync(command).toString();
}

function original(photo) {
  return fs.readFileSync(path.join(FOLDER, photo));
}

function preview(photo) {
  const file = path.resolve(FOLDER, "previews", photo);
  if (!file.startsWith(FOLDER + path.sep)) throw new Error("No such photo.");
  return fs.readFileSync(file);
}

module.exports = { dimensions, fileType, original, preview, runCommand };
