// Handlers for Node's own HTTP server.
const http = require("http");

function importPhoto(req, res) {
  const query = new URL(req.url, "http://localhost").searchParams;
  http.get(query.get("from"), (photo) => photo.pipe(res)).on("error", () => res.end("Not found."));
}

function stockPhoto(req, res) {
  const query = new URL(req.url, "http://localhost").searchParams;
  const address = `http://stock.gallery.example/photos/${encodeURIComponent(query.get("id"))}`;
  http.get(address, (photo) => photo.pipe(res)).on("error", () => res.end("Not found."));
}

module.exports = { importPhoto, stockPhoto };
