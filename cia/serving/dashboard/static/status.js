// What the header says: whether the page is current, and how the run ended.

const OUTCOMES = { finished: ["done", "Finished"], stopped: ["stale", "Stopped"], failed: ["silent", "Failed"] };

function setStatus(kind, ...text) {
  byId("status").className = kind;
  fill(byId("status"), text);
}

// `otherwise` is the status if no launcher has said that the run is over.
function showEnd(view, otherwise) {
  const end = view?.end;
  setStatus(...(end ? OUTCOMES[end.outcome] : otherwise));
  byId("end").hidden = !view || (!end && view.has_cia);
  if (!view) return;
  fill(byId("end"),
    end?.error && [span("bad", userText(end.error)), element("br")],
    view.ended > 0 && `The last episode was on ${moment(view.ended)}. `,
    "The run is in ", span("cause", userText(view.folder)));
}
