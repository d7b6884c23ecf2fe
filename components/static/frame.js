// A Space shows the page in a frame that grows to its content, which puts all that is fixed to the viewport off
// screen. With this mark Gradio sizes the frame to the visitor's window instead, and the page scrolls inside it.

if (window.parent !== window) document.documentElement.dataset.gradioCover = "";

function forgetLink() {
  history.replaceState(null, "", location.pathname + location.search); // A reload keeps later edits.
  window.parent.postMessage({ hash: "" }, "*"); // A Space's own address holds the link too.
}
