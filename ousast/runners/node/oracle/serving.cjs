// For testcases: one request to a server, an Express application, a router or a handler, with no socket.
"use strict";
const http = require("http");
const { Duplex } = require("stream");
const { Watch } = require("./watch.cjs");

const PATIENCE_MS = 300;

function serverFor(trial, app) {
  if (app instanceof http.Server) return app;
  if (typeof app !== "function") return Watch.lastServer;
  if (!app.stack || app.listen) return http.createServer(answering(app));
  const express = trial.requireInTree("express");
  return http.createServer(express().use(express.json(), express.urlencoded({ extended: true }), app));
}

// A handler that throws would leave the request waiting.
const answering = (handler) => async (req, res) => {
  try {
    await handler(req, res);
  } catch {
    res.end();
  }
};

// Settles when the answer starts. With no `app`, it goes to the server that the target started as it loaded.
function request(trial, app, method, url, body = "", contentType = "application/json") {
  const server = serverFor(trial, app);
  const headers = ["Host: localhost", `Content-Type: ${contentType}`, `Content-Length: ${Buffer.byteLength(body)}`];
  trial.isServing = true;
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, PATIENCE_MS);
    const write = (_chunk, _encoding, done) => (clearTimeout(timer), done(), resolve());
    const socket = new Duplex({ read() {}, write });
    server.emit("connection", socket);
    socket.push([`${method} ${url} HTTP/1.1`, ...headers, "", body].join("\r\n"));
  }).finally(() => (trial.isServing = false));
}

module.exports = { request };
