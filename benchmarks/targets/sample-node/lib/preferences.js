// What a visitor has chosen: layout, sorting and captions.
function mergeChanges(preferences, changes) {
  for (const key of Object.keys(changes)) {
    if (typeof changes[key] === "object" && preferences[key]) mergeChanges(preferences[key], changes[key]);
    else preferences[key] = changes[key];
  }
  return preferences;
}

function mergeTheme(preferences, theme) {
  for (const key of Object.keys(theme)) {
    if (typeof theme[key] === "object" && Object.hasOwn(preferences, key)) mergeTheme(preferences[key], theme[key]);
    else if (key !== "__proto__") preferences[key] = theme[key];
  }
  return preferences;
}

function sortKey(photo, field) {
  return eval(`photo.${field}`);
}

function captionOf(photo, field) {
  return new Function("photo", `return photo[${JSON.stringify(field)}];`)(photo);
}

module.exports = { captionOf, mergeChanges, mergeTheme, sortKey };
