// Keeps the token in the tab's sessionStorage. A new tab gets it from one that is open, so it
// is never in a URL or a cookie, and is gone when the last tab is closed.

// A proxy may serve several journals under one origin.
const key = `taskjournal-token ${location.pathname}`;
const tabs = new BroadcastChannel(key);

export const token = {
  held: () => sessionStorage.getItem(key) ?? "",
  /** @param {string} secret */
  keep: (secret) => sessionStorage.setItem(key, secret),
  forget: () => sessionStorage.removeItem(key),
};

/** @param {TabMessage} message */
const tell = (message) => tabs.postMessage(message);

/** Makes the other tabs forget the token too. */
export const forgetInOtherTabs = () => tell({ forget: token.held() });

/**
 * Starts to answer the other tabs, and asks them for a token if this one has none.
 * @param {() => void} onGiven is called when one of them has given its token
 * @param {() => void} onTaken is called when one of them has signed out with this tab's token
 */
export function shareToken(onGiven, onTaken) {
  let asking = !token.held();
  tabs.onmessage = (/** @type {MessageEvent<TabMessage>} */ { data }) => {
    if (data.ask && token.held()) {
      tell({ give: token.held() });
    } else if (data.give && asking && !token.held()) {
      asking = false;
      token.keep(data.give);
      onGiven();
    } else if (data.forget && data.forget === token.held()) {
      asking = false;
      onTaken();
    }
  };
  if (asking) tell({ ask: true });
}
