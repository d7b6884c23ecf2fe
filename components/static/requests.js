// Talking to the server. page.py joins these scripts into one scope, in the order of their names.

const byId = (id) => document.getElementById(id);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const pick = (object, isWanted) => Object.fromEntries(Object.entries(object).filter(([key, value]) => isWanted(key, value)));

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A browser may forbid storage in a frame; the page then works, and forgets.
function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name) ?? localStorage.getItem(name));
  } catch {
    return null;
  }
}

// Each tab keeps its own copy, and a new tab starts from the latest.
function remember(name, value) {
  try {
    for (const storage of [sessionStorage, localStorage]) storage.setItem(name, JSON.stringify(value));
  } catch {}
}

const visitor = recall("lora-notebook-visitor") ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
remember("lora-notebook-visitor", visitor);

// `answer` has the panels that show the problems, when the server gave any.
class Refusal extends Error {
  constructor(answer) {
    super(answer?.message ?? "The server did not answer. Your form is kept: try again in a moment.");
    this.answer = answer;
  }
}

async function post(route, body = {}, signal = null) {
  const headers = { "Content-Type": "application/json", "X-Visitor": visitor };
  const text = JSON.stringify(body, (_, value) => value?.toWellFormed?.() ?? value);
  const response = await fetch(`page/${route}`, { method: "POST", headers, body: text, signal }).catch(() => null);
  if (!response?.ok) throw new Refusal(response?.status === 422 ? await response.json() : null);
  return response;
}

const ask = async (...request) => (await post(...request)).json();

// fetch cannot report an upload's progress.
function sendFile(file, name, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    signal.addEventListener("abort", () => request.abort());
    request.open("POST", `page/upload?name=${encodeURIComponent(name)}`);
    request.setRequestHeader("X-Visitor", visitor);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    request.onloadend = () =>
      request.status === 200 ? resolve(request.response) : reject(new Refusal(request.status === 422 ? request.response : null));
    request.send(file);
  });
}
