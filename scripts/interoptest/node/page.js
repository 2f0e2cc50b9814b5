// A web page that the Go tests drive. It tells the address in ?test= how its last attempt went,
// and is answered with the next one.

/** @typedef {{how: keyof typeof ways, url: string, headers?: Record<string, string>, body: string}} Attempt */
/** @typedef {{status?: number, session?: string | null, text?: string, error?: string}} Outcome */

/** @type {(mode: RequestMode) => (attempt: Attempt) => Promise<Outcome>} */
const post = (mode) => async ({ url, headers, body }) => {
  const response = await fetch(url, { method: "POST", mode, headers, body });
  return { status: response.status, session: response.headers.get("Mcp-Session-Id"), text: await response.text() };
};

/** @type {(attempt: Attempt) => Promise<Outcome>} */
function submit({ url, body }) {
  const frame = Object.assign(document.createElement("iframe"), { name: `frame${frames.length}` });
  const form = Object.assign(document.createElement("form"), {
    action: url, method: "post", enctype: "text/plain", target: frame.name,
  });
  // A text/plain form sends name=value, which is JSON if the sign falls inside a string.
  form.append(Object.assign(document.createElement("input"), { name: `${body.slice(0, -1)},"pad":"`, value: '"}' }));
  document.body.append(frame, form);
  return new Promise((resolve) => {
    frame.onload = () => resolve({});
    form.submit();
  });
}

/** @type {(attempt: Attempt) => Promise<Outcome>} */
function listen({ url }) {
  const source = new EventSource(url);
  return new Promise((resolve, reject) => {
    source.onopen = () => resolve({ status: 200 });
    source.onerror = () => reject(new Error("the stream did not open"));
  }).finally(() => source.close());
}

const ways = { cors: post("cors"), "no-cors": post("no-cors"), form: submit, EventSource: listen };

const test = String(new URLSearchParams(location.search).get("test"));
/** @type {Outcome} */
let outcome = {};
for (;;) {
  /** @type {Attempt} */
  const attempt = await (await fetch(test, { method: "POST", body: JSON.stringify(outcome) })).json();
  outcome = await ways[attempt.how](attempt).catch((error) => ({ error: String(error) }));
}
