// Albums, in whichever SQL database the caller has opened.
class Albums {
  constructor(db) {
    this.db = db;
  }

  byTitle(title) {
    return this.db.query(`SELECT * FROM albums WHERE title = '${title}'`);
  }

  byOwner(owner) {
    return this.db.query("SELECT * FROM albums WHERE owner = ?", [owner]);
  }
}

module.exports = { Albums };
